"""The names of the files in a run folder."""

MANIFEST = "run.json"  # written last: a run is finished when this is there
TABLE = "scores.parquet"
TOKENS = "tokens.parquet"
KEYS = "keys.bin"  # of a folder, or several corpora: what finds repeats among them, without their text
OUTLIERS = "outliers.tsv"
REPORT = "report.html"
DECISIONS = "decisions.tsv"
DIAGNOSIS = "diagnosis.parquet"

MODEL = "model"  # what was fitted, when that includes a reference model
STATISTICS = "statistics"  # what was fitted, when the model is a pretrained one
LESSONS = "learnt.json"  # within a model's folder: what marks have taught it
SPOOL = "input"  # a copy of any input that cannot be read twice

RESULTS = (TABLE, TOKENS, KEYS, OUTLIERS, REPORT)
FOLDERS = (MODEL, STATISTICS, SPOOL)

UNFINISHED = "unfinished"  # the run that `score` is making, and what a resumed one goes on from
PLAN = "plan.json"  # within UNFINISHED; without it there is nothing to resume
SECONDS = "seconds.json"  # within UNFINISHED: the time of each stage so far
NEXT = ".next"  # a finished run whose files are moving in
LOCK = ".lock"

SIDES = ("source", "target")  # of a pair, and the table's columns for them
META_PREFIX = "meta_"
PIECES = "pieces"  # the table's column of each long record's pieces, if any record has some
# The table's columns that say where a pair is from, if the input has several corpora or language pairs.
SOURCE_LANG, TARGET_LANG, CORPUS = LABELS = ("source_lang", "target_lang", "corpus")
LOCATION = "location"  # the column of each pair's file and line, as in "news.en:821", in a folder's run
