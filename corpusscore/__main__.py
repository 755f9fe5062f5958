from corpusscore.cli.main import main

raise SystemExit(main())
