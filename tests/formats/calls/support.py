"""Tools, and a vocabulary whose tokens cross the edges between a call's parts."""

from tests.engine.support import record, toy

WEATHER = {
    "type": "object",
    "properties": {
        "city": {"type": "string"},
        "unit": {"enum": ["celsius", "kelvin"]},
        "days": {"type": "integer", "minimum": 1, "maximum": 14},
        "exact": {"type": "boolean"},
        "code": {"type": "string", "pattern": "^[A-Z]{2}$"},
        "note": {"type": ["string", "null"]},
    },
    "required": ["city"],
}
ROUTE = record(
    stops={"type": "array", "items": record(name={"type": "string"}, km={"type": "number"})}
)


def tool(name, parameters):
    function = {"name": name, "description": f"Calls {name}.", "parameters": parameters}
    return {"type": "function", "function": function}


TOOLS = [tool("weather", WEATHER), tool("route", ROUTE), tool("now", record())]
PIECES = (
    *(
        '{"',
        '":',
        '": "',
        '",',
        '", "',
        '"}',
        '"}}',
        '"}}\n',
        "}}",
        "}\n",
        "]}",
        "}]}}",
        ' {"',
        ' "',
    ),
    *(">\n", "\n</", "</", "><", '">', "weather", "weather_all", "city", "parameter", "\n\n", "é"),
    *("')", "',", "='", ")]", "true", " 1", "e</"),
)
VOCABULARY = toy(*PIECES)
