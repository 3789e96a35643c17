"""How a run differs from the one that it goes on from."""

from collections.abc import Mapping, Sequence
from typing import Any

from clbench.core.options import short_names
from clbench.core.record import RELEASED, Ancestry, Branch
from clbench.core.settings import Role, settings_with
from clbench.runs.planning.parent import Parent
from clbench.runs.planning.plan import DEFAULT_PLUGIN, Plan
from clbench.runs.reuse.file_hashes import file_cache
from clbench.runs.reuse.option_files import OptionFiles

# `max_length` counts by the examples that it leaves, which must be the same.
_SETTINGS = sorted({"seed", *settings_with(Role.TUNABLE), "epochs", "batch_size", "precision"})


def ancestry(plan: Plan, parent: Parent, config: Mapping[str, Any]) -> Ancestry:
    """`config` is the plan's, as a record would hold it."""
    then, provenance = parent.record["config"], parent.record["provenance"]
    was = {name: then[name] for name in _SETTINGS if then.get(name, config[name]) != config[name]}
    old = _methods(then["plugins"], provenance["plugin_fingerprints"])
    new = _methods(config["plugins"], [plugin.fingerprint for plugin in plan.plugins])
    if list(old) != list(new):
        was["plugins"] = "+".join(old) or DEFAULT_PLUGIN
    for key, (values, usual) in old.items():
        now = new[key][0] if key in new else usual
        was |= {name: value for name, value in values.items() if now.get(name) != value}
    files = OptionFiles(plan, file_cache(plan)).hashes("plugin ", [])
    for key, found in provenance.get("option_files", {}).items():
        if key.startswith("plugin ") and files.get(key) != found:
            was[f"{key.removeprefix('plugin ')} file"] = found[:8]
    if parent.state.training_version != plan.training_version:
        was["training_version"] = parent.state.training_version
    earlier = then["from"]["branches"] if "from" in then else []
    return Ancestry(
        run=str(parent.folder),
        state=parent.state.fingerprint,
        levels=parent.levels,
        branches=[*earlier, Branch(levels=parent.levels, was=was)] if was else earlier,
    )


def _methods(
    plugins: Sequence[Mapping[str, Any]], fingerprints: Sequence[str]
) -> dict[str, tuple[dict[str, Any], dict[str, Any]]]:
    """Of each plugin that acts: its options and code, and their usual values."""
    keys, methods = short_names(plugin["name"] for plugin in plugins), {}
    for key, plugin, code in zip(keys, plugins, fingerprints, strict=True):
        if not plugin["observer"] and (key, code) != (DEFAULT_PLUGIN, RELEASED):
            source = f"v{plugin['version']}" if plugin["version"] else code[:8]
            values, usual = (
                {f"{key}:{name}": value for name, value in plugin[part].items()}
                for part in ("options", "defaults")
            )
            methods[key] = values | {f"{key} code": source}, usual | {f"{key} code": "v1"}
    return methods
