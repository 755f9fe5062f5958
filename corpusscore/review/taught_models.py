"""Hand a run's lesson on to the models that scored it, so that `filter` and later runs follow it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from corpusscore import run_files
from corpusscore.errors import UsageError
from corpusscore.io.language_pairs import LanguageIndex
from corpusscore.rank.lesson import LESSONS_HASH, Lesson, lessons_hash, load_lessons, save_lessons
from corpusscore.review.lesson_inputs import group_input
from corpusscore.store.folder import LANGUAGES, RunFolder


@dataclass(frozen=True)
class TaughtModel:
    """A model folder that is to carry a run's lesson."""

    folder: Path
    name: str | None  # its lessons' file within the run, if the model is the run's own
    languages: str  # the name of its language pair
    earlier: tuple[Lesson, ...]  # those that the run was scored under

    def teach(self, lesson: Lesson | None) -> None:
        """Store the lesson, in place of any that came after the earlier ones. None stores none."""
        if lesson is None:
            return save_lessons(self.folder, self.earlier)
        groups = [name for name in lesson.scales if name.startswith(group_input(LANGUAGES, ""))]
        own = lesson.settled({name: name == group_input(LANGUAGES, self.languages) for name in groups})
        return save_lessons(self.folder, [*self.earlier, own])


def models_to_teach(folder: RunFolder, outside: bool) -> list[TaughtModel]:
    """The run's own models, and with `outside` those that `--model` named too."""
    models = []
    for fit in folder.fits:
        # A model may face the other way than the input, and then its own name is not the group's.
        source, target = (*fit.languages.forward, *fit.languages.backward)[0]
        (number,), _ = LanguageIndex(folder.language_pairs).look_up([source], [target])
        path, languages = folder.table_path.parent / fit.fitted, folder.language_pairs[number].name
        is_own = not Path(fit.fitted).is_absolute()
        if is_own and fit.fitted.startswith(run_files.STATISTICS):
            if outside:
                raise UsageError(
                    "--into-model needs a model from `corpusscore train`, and this is a checkpoint."
                )
        elif is_own and path.is_dir():
            models.append(TaughtModel(path, f"{fit.fitted}/{run_files.LESSONS}", languages, ()))
        elif outside:
            models.append(TaughtModel(path, None, languages, _scored_under(path, fit.hashes)))
    return models


def _scored_under(model: Path, hashes: Mapping[str, Any]) -> tuple[Lesson, ...]:
    if not model.is_dir():
        raise UsageError(f"--into-model: the run's model, {model}, is gone.")
    lessons = load_lessons(model)
    for count in range(len(lessons) + 1):
        if lessons_hash(lessons[:count]) == hashes.get(LESSONS_HASH):
            return lessons[:count]
    raise UsageError(
        f"--into-model: {model} has changed since it scored this run. Score again with --overwrite, which "
        "keeps your decisions, and then learn."
    )
