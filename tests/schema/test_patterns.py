"""Go's names for Unicode classes, in `pattern` and in CEL, beside the real API server."""

import pytest

from crdhook import DefinitionError
from crdhook.testing import Client
from support.apps.zoo import install
from support.cel import STRING, crd_of, probe, resource_of, ruled, struct

NAMES = "Letter|lowercase-letter|LC|Cased_Letter|digit|Other|C|Cn|Assigned|ASCII|any|greek|Greek|^Letter|^Unassigned"
CLASSES = [form % name for name in NAMES.split("|") for form in (r"\p{%s}", r"\P{%s}", r"[_\p{%s}]", r"[^_\P{%s}]")]
CLASSES += [r"\pl", r"\\p{Letter}", r"\Q\p{Letter}\E", r"[]\p{Letter}]", r"[[:digit:]\P{ASCII}]", r"(?i)\P{ASCII}"]
TEXTS = ["a", "K", "λ", "中", "٣", "_", "]", "\x01", "\u0378", "\U0010ffff", r"\p{Letter}"]


def test_they_match_what_they_match_in_the_api_server(api_server, tmp_path):
    go = api_server.request("GET", "/version").body["goVersion"]
    if int(go.split(".")[1]) < 25:
        pytest.skip(f"this API server was built with {go}, and the names came with Go 1.25")
    fields = {f"f{number}": STRING | {"pattern": f"^{text}$"} for number, text in enumerate(CLASSES)}
    fields["rule"] = ruled(STRING | {"maxLength": 20}, r"self.matches(r'^\p{Letter}$')")
    crd = crd_of(struct(spec=struct(**fields)), "Pattern")
    client = Client(resource_of(crd, tmp_path))
    assert install(api_server, crd) == ""
    for text in TEXTS:
        obj = probe(spec=dict.fromkeys(fields, text)) | {"kind": "Pattern"}
        path = "/apis/example.com/v1/namespaces/default/patterns"
        refusal = api_server.request("POST", path, obj, query={"dryRun": "All"}, check=False).body
        theirs = {cause["field"] for cause in refusal["details"]["causes"]}
        assert {problem.path for problem in client.create(obj).problems} == theirs, text
    api_server.remove("patterns.example.com")


def test_a_name_that_go_lacks_is_refused(tmp_path):
    with pytest.raises(DefinitionError, match=r"not RE2.*\\p\{Letters\}"):
        resource_of(crd_of(struct(spec=STRING | {"pattern": r"\p{Letters}"})), tmp_path)
