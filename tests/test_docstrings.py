"""The public interface documents itself, and the examples that need no model are right."""

import doctest
import inspect

import pytest

import constrained

PUBLIC = {name: getattr(constrained, name) for name in constrained.__all__}
DOCUMENTED = [
    name
    for name, value in PUBLIC.items()
    if callable(value) and not (inspect.isclass(value) and issubclass(value, Exception))
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", DOCUMENTED)
def test_a_public_name_has_an_example_that_is_right(name):
    assert "Example" in PUBLIC[name].__doc__
    names = {**PUBLIC, "constrained": constrained}
    names |= vars(inspect.getmodule(PUBLIC[name]))
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for test in doctest.DocTestFinder().find(PUBLIC[name], name, globs=names):
        assert runner.run(test).failed == 0
