import sys

from clbench.extension import registry
from clbench.plugin_checks.origin import Origin

PACKAGE = {
    "kit/__init__.py": "from .method import Method",
    "kit/state.py": "SEEN = []",
    "kit/method.py": """
        from . import state

        class Method:
            def see(self):
                state.SEEN.append(1)
                return len(state.SEEN)
        """,
}


def test_each_import_starts_without_state_and_leaves_the_first_alone(install):
    install("kit_one", "kit = kit:Method", PACKAGE)
    original = registry.find("plugin", "kit")
    modules = {name: sys.modules[name] for name in ("kit", "kit.state", "kit.method")}
    assert original().see() == 1
    for _ in range(2):
        with Origin.of(original).imported_anew() as anew:
            assert [anew().see(), anew().see()] == [1, 2]
    assert original().see() == 2
    assert modules == {name: sys.modules[name] for name in modules}
    assert modules["kit"].state is modules["kit.state"]


def test_a_local_class_has_no_origin():
    class Local:
        pass

    assert Origin.of(Local) is None
