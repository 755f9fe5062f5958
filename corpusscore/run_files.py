"""The names of the files in a run folder."""

MANIFEST = "run.json"  # written last: a run is finished when this is there
NEXT_MANIFEST = "run.next.json"  # while `learn` replaces the table: the manifest of the new one
TABLE = "scores.parquet"
TOKENS = "tokens.parquet"
OUTLIERS = "outliers.tsv"
REPORT = "report.html"
DECISIONS = "decisions.tsv"
DIAGNOSIS = "diagnosis.parquet"

MODEL = "model"  # what was fitted, when that includes a reference model
STATISTICS = "statistics"  # what was fitted, when the model is a pretrained one
LESSONS = "learnt.json"  # within a model's folder: what marks have taught it
SPOOL = "input"  # a copy of any input that cannot be read twice

MADE_BY_SCORE = (TABLE, TOKENS, OUTLIERS, REPORT, MODEL, STATISTICS, SPOOL)

UNFINISHED = "unfinished"  # what a resumed run goes on from; gone once the run is finished
PLAN = "plan.json"  # within UNFINISHED; without it there is nothing to resume
LEDGER = "files.json"  # within UNFINISHED: the files that the run owns so far
UPDATE = "update"  # within UNFINISHED: the run that `score --update` is making
LOCK = ".lock"

SIDES = ("source", "target")  # of a pair, and the table's columns for them
META_PREFIX = "meta_"
PIECES = "pieces"  # the table's column of each long record's pieces, if any record has some
# The table's columns that say where a pair is from, if the input has several corpora or language pairs.
SOURCE_LANG, TARGET_LANG, CORPUS = LABELS = ("source_lang", "target_lang", "corpus")
LOCATION = "location"  # the column of each pair's file and line, as in "news.en:821", in a folder's run
