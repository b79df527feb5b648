"""The `list NAME` command: what one study, dataset, part, space or setting is."""

import typing
from collections.abc import Callable, Iterable
from pathlib import Path

from search_spaces.built_in import study_file, study_names
from search_spaces.schema.space import read_space, space_names
from search_spaces.schema.study import read_study, split_method
from study.commands.listing import names_by_kind
from study.datasets import dataset_names, demo
from study.datasets.catalogue import CATALOGUE, data_folder
from study.display.console import output, print_table, print_wrapped
from study.display.glossary import MEANINGS
from study.planning.data_settings import DataSettings
from study.report.tables.paper import range_text
from trainables.errors import InputError, match_name
from trainables.losses import Loss
from trainables.method.plugins import Plugin, anchored, is_plugin
from trainables.method.registry import ENCODERS, LOSSES, Part, find_encoder, find_loss
from trainables.settings import Settings, TimeSettings, TrainSettings

_PARTS = {"encoder": ENCODERS, "loss": LOSSES}
_SETTINGS: dict[str, type[Settings]] = {
    "train": TrainSettings,
    "data": DataSettings,
    "time": TimeSettings,
}
_DEFAULTS = "A dataset's stored settings win over these defaults; `--set KEY=VALUE` wins over both."


def describe(name: str) -> None:
    """Print what `name` is, or raise `InputError` with a suggestion."""
    names = names_by_kind() | {"spaces": space_names(), "settings": list(_SETTINGS)}
    spellings = {each.lower(): each for group in (names, *names.values()) for each in group}
    known = spellings.get(name.lower())
    if known in names:
        _OF_A_KIND[known]()
    elif known:
        for kind in (kind for kind, group in names.items() if known in group):
            _OF_ONE[kind](known)
    elif name.lower().endswith(".toml"):
        _study(name)
    elif name.lower().partition(".")[0] in (*_PARTS, *_SETTINGS) and not is_plugin(name):
        _setting(name.lower())
    elif is_plugin(name) or _is_method(name):
        for part in split_method(name):
            if is_plugin(part):
                _plug_in(part)
            else:
                describe(part)
    else:
        try:
            _setting(name.lower())
        except InputError:
            match_name("name", name, spellings.values())


def _is_method(name: str) -> bool:
    encoder, *loss = (part.lower() for part in split_method(name))
    return encoder in map(str.lower, ENCODERS) and bool(loss)


def _heading(text: str, about: str = "") -> None:
    output.print()
    print_wrapped(text, "bold")
    if about:
        print_wrapped(about)


def _studies() -> None:
    studies = {name: read_study(study_file(name)) for name in study_names()}
    print_table(["Study", "Title", "After"], ([n, s.title, s.source] for n, s in studies.items()))


def _study(name: str) -> None:
    study = read_study(file := study_file(name))
    _heading(
        f"{name}: {study.title or 'a study'}", f"After {study.source}." if study.source else ""
    )
    facts = {
        "Rows": ", ".join(
            each.label or "-".join(split_method(each.method)) for each in study.methods
        ),
        "Runs": ", ".join(study.include),
        "Sweep": "; ".join(f"{key} = {_listed(values)}" for key, values in study.sweep.items()),
        "Recipe": study.recipe if study.methods else "",
        "Task": study.task or "",
        "Figures": ", ".join(figure.kind for figure in study.figure),
        "The paper's data": ", ".join(study.paper_datasets),
        "File": str(file),
    }
    for title, text in facts.items():
        if text:
            print_wrapped(f"{title}: {text}")
    for claim in study.claim:
        print_wrapped(f"Claim: {claim.text}")


def _datasets(names: Iterable[str]) -> None:
    print_table(["Dataset", "State", "About"], map(_dataset_line, names))
    print_wrapped(f"Datasets lie in {data_folder()}. `data NAME` fetches and describes one.", "dim")


def _dataset_line(name: str) -> list[str]:
    if name == demo.NAME:
        return [name, "generated", "Synthetic data for trying the product"]
    if name not in CATALOGUE:
        return [name, "here", "Your own"]
    here = all((data_folder() / name / file).exists() for file in CATALOGUE[name].files)
    return [name, "here" if here else "to download", CATALOGUE[name].about]


def _parts(section: str) -> None:
    lines = ([name, MEANINGS.get(name, "")] for name in _PARTS[section])
    print_table([section.capitalize(), "About"], lines)


def _plug_in(name: str) -> None:
    plugin = Plugin.read(anchored(name, Path.cwd()))
    if issubclass(plugin.load(), Loss):
        _part("loss", find_loss(plugin))
    else:
        _part("encoder", find_encoder(plugin))


def _part(section: str, part: Part) -> None:
    about = (part.cls.__doc__ or "") if part.source_hash else MEANINGS.get(part.name, "")
    _heading(
        f"{part.name}: {'a loss' if section == 'loss' else 'an encoder'}", " ".join(about.split())
    )
    lines = _setting_lines(section, part.cls.Config)
    for key, value in part.fixed.items():
        lines[f"{section}.{key}"][1] = f"{value} (fixed)"
    _print_settings(lines.values())


def _settings(sections: Iterable[str]) -> None:
    lines = (_setting_lines(section, _SETTINGS[section]) for section in sections)
    _print_settings(line for each in lines for line in each.values())


def _setting(name: str) -> None:
    """Print each meaning of a key, with the parts that have it. Its section may be left out."""
    configs = [(section, "every method", config) for section, config in _SETTINGS.items()]
    for section, parts in _PARTS.items():
        configs += [(section, part.name, part.cls.Config) for part in parts.values()]
    owners: dict[tuple[str, ...], list[str]] = {}
    for section, owner, config in configs:
        for line in _setting_lines(section, config).values():
            owners.setdefault(tuple(line), []).append(owner)
    found = [line for line in owners if name in (line[0], line[0].partition(".")[2])]
    if not found:
        match_name("setting", name, [key for key, *_ in owners])
    lines = ([*line, ", ".join(owners[line])] for line in found)
    print_table(["Key", "Default", "Meaning", "Of"], lines)


def _setting_lines(section: str, config: type[Settings]) -> dict[str, list[str]]:
    lines = {}
    for name, field in config.model_fields.items():
        literal = typing.get_origin(field.annotation) is typing.Literal
        choices = f" One of: {_listed(typing.get_args(field.annotation))}." if literal else ""
        key = f"{section}.{field.alias or name}"
        lines[key] = [
            key,
            str(field.default),
            " ".join(f"{field.description or ''}{choices}".split()),
        ]
    return lines


def _print_settings(lines: Iterable[list[str]]) -> None:
    if rows := list(lines):
        print_table(["Key", "Default", "Meaning"], rows)
        print_wrapped(_DEFAULTS, "dim")


def _spaces(names: Iterable[str]) -> None:
    for name in names:
        space = read_space(name)
        more = ["each encoder's and loss's own ranges"] if space.with_class_ranges else []
        more += ["other ranges where the learning rate falls"] if space.falling_rate else []
        _heading(f"{name}: a search space", f"It also has {', and '.join(more)}." if more else "")
        print_table(
            ["Key", "Range"], ([key, range_text(span)] for key, span in space.ranges.items())
        )


def _listed(values: Iterable[object]) -> str:
    return ", ".join(map(str, values))


_OF_A_KIND: dict[str, Callable[[], None]] = {
    "studies": _studies,
    "datasets": lambda: _datasets(dataset_names()),
    "encoders": lambda: _parts("encoder"),
    "losses": lambda: _parts("loss"),
    "spaces": lambda: _spaces(space_names()),
    "settings": lambda: _settings(_SETTINGS),
}
_OF_ONE: dict[str, Callable[[str], None]] = {
    "studies": _study,
    "datasets": lambda name: _datasets([name]),
    "encoders": lambda name: _part("encoder", ENCODERS[name]),
    "losses": lambda name: _part("loss", LOSSES[name]),
    "spaces": lambda name: _spaces([name]),
    "settings": lambda name: _settings([name]),
}
