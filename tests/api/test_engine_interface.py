"""The C extension, its stub and the session class describe the same interface.

mypy checks the session against the stub's protocol. These tests check the extension against both.
"""

import ast
import inspect

import pytest

import hotstep
from hotstep import _engine
from support import ROOT

STUB = ast.parse((ROOT / "python" / "hotstep" / "_engine.pyi").read_text())
STUB_ONLY = {"Results", "Top", "SessionCallbacks", "TrialObserver"}
INTEGER_CODES = "iIkL"  # Of Py_BuildValue.


def protocol_methods():
    (protocol,) = (node for node in STUB.body if getattr(node, "name", None) == "SessionCallbacks")
    return {node.name: node.args for node in protocol.body if isinstance(node, ast.FunctionDef)}


def argument_codes(name):
    return _engine.SESSION_CALLBACKS[name].strip("()")


def test_the_protocol_has_the_callbacks_of_the_c_table():
    assert protocol_methods().keys() == _engine.SESSION_CALLBACKS.keys()


@pytest.mark.parametrize("name", _engine.SESSION_CALLBACKS)
def test_the_protocol_has_the_arguments_that_c_passes(name):
    arguments = protocol_methods()[name]
    _self, *parameters = arguments.posonlyargs + arguments.args
    assert set(argument_codes(name)) <= {"O", *INTEGER_CODES}
    declared_as_int = [ast.unparse(each.annotation) == "int" for each in parameters]
    assert declared_as_int == [code in INTEGER_CODES for code in argument_codes(name)]


def test_the_session_accepts_every_callback(tmp_path, monkeypatch):
    sessions, arm = [], _engine.arm

    def spy(session):
        sessions.append(session)
        arm(session)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_engine, "arm", spy)
    with hotstep.profile():
        hotstep.step()
    for name in _engine.SESSION_CALLBACKS:
        signature = inspect.signature(getattr(sessions[0], name))
        signature.bind(*argument_codes(name))  # Raises TypeError for the wrong number of arguments.


def test_the_stub_declares_what_the_extension_exports():
    declared = set()
    for node in STUB.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            declared.add(node.name)
        elif isinstance(node, ast.AnnAssign):
            declared.add(node.target.id)
    assert declared - STUB_ONLY == {name for name in vars(_engine) if not name.startswith("_")}
