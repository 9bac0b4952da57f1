"""Everything that the package makes public, found by introspection."""

import inspect

import akaike
import akaike.sklearn


def _members(name, cls):
    """Its methods and properties, with those inherited from the package's other classes."""
    for attribute, member in inspect.getmembers(cls):
        function = member.fget if isinstance(member, property) else member
        is_ours = inspect.isfunction(function) and function.__module__.startswith("akaike")
        if is_ours and not attribute.startswith("_"):
            yield f"{name}.{attribute}", function


NAMES = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (akaike, akaike.plot, akaike.sklearn)
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}
MEMBERS = dict(
    member for name, cls in NAMES.items() if inspect.isclass(cls) for member in _members(name, cls)
)
PUBLIC = NAMES | MEMBERS
