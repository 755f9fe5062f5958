"""From the scored parts to a finished run: the table, the views, and `run.json` last."""

import dataclasses
import shutil

from corpusscore.corpus.corpus import Corpus
from corpusscore.run import layout, ownership
from corpusscore.run.folder import RunFolder
from corpusscore.run.groups import count_groups
from corpusscore.run.manifest import Manifest, write_manifest
from corpusscore.run.table import Tally, write_table
from corpusscore.run.workspace import Plan, Workspace
from corpusscore.views.outliers import write_outliers
from corpusscore.views.report import write_report


def finish(workspace: Workspace, plan: Plan, corpus: Corpus, fitted: str) -> RunFolder:
    run = workspace.run
    with workspace.timing("rank"):
        tally = write_table(workspace.parts(), plan.pairs, run)
        manifest = _manifest(plan, corpus, tally, fitted)
        groups = count_groups(RunFolder(run, manifest), plan.signature["settings"]["group_by"])
    manifest = dataclasses.replace(manifest, groups=groups, seconds=workspace.seconds())
    with workspace.timing("views"):
        write_outliers(RunFolder(run, manifest), run / layout.OUTLIERS)
        write_report(RunFolder(run, manifest), run / layout.REPORT)
    files = tuple(sorted(name for name in ownership.owned_files(run) if (run / name).exists()))
    manifest = dataclasses.replace(manifest, seconds=workspace.seconds(), files=files)
    write_manifest(manifest, run / layout.MANIFEST)
    # The plan goes first: what is left without it can never be taken for work to resume.
    (workspace.path / layout.PLAN).unlink()
    shutil.rmtree(workspace.path)
    return RunFolder(run)


def _manifest(plan: Plan, corpus: Corpus, tally: Tally, fitted: str) -> Manifest:
    return Manifest(
        name=corpus.name,
        pairs=plan.pairs,
        flagged=tally.first_reasons.total(),
        counts=dict(tally.reasons.most_common()),
        first_reasons=dict(tally.first_reasons.most_common()),
        statuses=dict(tally.statuses.most_common()),
        source_lang=corpus.source_lang,
        target_lang=corpus.target_lang,
        findings=plan.findings,
        threshold=plan.threshold,
        self_test=plan.self_test,
        signature=plan.signature,
        fitted=fitted,
    )
