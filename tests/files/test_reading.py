"""Files are read as kubectl reads them. Where it would silently lose something, they are refused with the line."""

import codecs
import json

import pytest

from crdhook import DefinitionError, Resource
from crdhook.files.documents import read_documents
from crdhook.files.scalars import dump
from crdhook.files.sources import MAX_BYTES, FileError, read_source
from crdhook.jsontree.values import same

HEAD = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n"
JSON_HEAD = '{"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "a"},\n'
TEXT = HEAD + "spec:\n  note: |\n    Zoë\n    東京 🚀\n"
SCALARS = """
    = y Y n N yes Yes YES yEs no on On off OFF true True TRUE tRue false ~ null Null NULL nil 2024-01-02
    2024-01-02T03:04:05Z 2001-12-14t21:59:43.10-05:00 1e3 1E+3 1e-3 1.e3 1e 1e400 8.0 8.10 .5 -.5 +.5 5. ._5 .5_0 .5e1
    0755 0o755 0O7 089 00 -0 -0.0 +1 1_000 _1 1_ 0x1F 0X1f -0x1F 0x 0xG 0b101 -0b101 0b2 1:30 1:30:00 12:34.5 1,000
    1.2.3 9007199254740993 1e18 1e19 1e21 9223372036854775807 9223372036854775808 -9223372036854775808
    -9223372036854775809 18446744073709551616 0xFFFFFFFFFFFFFFFFF inf NaN .Infinity + . -a 100Gi 1m ١٢٣ ²
    0b-1 .1_0e1 .1_e1 .5e1_0
""".split()  # noqa: SIM905

FILES = {
    "scalars": HEAD + "spec:\n" + "".join(f"  k{number}: {text}\n" for number, text in enumerate(SCALARS)),
    "keys": HEAD + "spec: {on: a, n: b, 1: c, 0x10: d, 1.5: e, 2.0: f, 2024-01-02: g, =: h, '<<': i}\n",
    "tags": HEAD + "spec: [!!str 8.0, !!int '3', !!float 1, !!bool 'yes', !!binary aGk=, !own 1, ! 1, !!null '']\n",
    "numbers as keys": HEAD + "spec: {1e3: a, 1e6: b, 1234567.0: c, 3.14159265358979: d, 1.10: e, 1e-5: f, -0.0: g}\n",
    "tagged numbers": HEAD + "spec: [!!float 9007199254740993, !!int 18446744073709551615, !!int 0x10, !<int> 1]\n",
    "tagged text": HEAD + 'spec: [!!timestamp 2024-1-2 3:4:5, !!binary 4oI=, !!binary "aG\\nk=", !!merge <<]\n',
    "tagged collections": HEAD + "spec: [!!set {a, b}, !!omap [a: 1], !!null {a: 1}, !!str [1], !!map a]\n",
    "tagged merges": HEAD + "a: &a {x: 1}\nb:\n  !!merge <<: *a\nc: [{!!merge '<<': *a}, {! <<: *a}, {<<: []}]\n",
    "not merges": HEAD + "a: &a {x: 1}\nb: [{!!str <<: *a}, {!own <<: *a}, {!!merge x: *a}, {k: &k <<, *k : *a}]\n",
    "colons in brackets": HEAD + 'spec: [fd00::, a:, b :, c":, é:, {d:, e: f:}, [fd00::]]\n',
    "colons that are not text": HEAD + 'spec: {"a":[b:], \'c\':{}, "d" :[], e: "f:,", "z":, g: h:} # i:,\nj: k:]\n',
    "question marks": HEAD + "a: http://x?y=1\nb: ['c?', \"d:?\", ? e, {? f: g}]\nh:\n- i:?\n",
    "escaped quotes": HEAD + r"""spec: ["it\'s", "a\\'", "b\\\'", 'c\', d\'e, f\/g, 'h\/', "i\\/"]""" + "\n",
    "backslashes in block text": HEAD + "spec: |\n  it\\'s a\\/b:,\n",
    "noncharacters": HEAD + 'spec: ["\ufdd0", "\\uFDD1", a\\\'b]\n',
    "utf-8 with a BOM": codecs.BOM_UTF8 + TEXT.encode(),
    "utf-16 from PowerShell": codecs.BOM_UTF16_LE + TEXT.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16, big-endian": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    "crlf": f"{TEXT}---\n{TEXT}".replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "no final newline": TEXT[:-1],
    "empty documents": f"---\n---\n# nothing\n--- # here\n{TEXT}---\n\n---\nnull\n---\n{TEXT}...\n---\n",
    "anchors": HEAD + "a: &a {x: 1, z: [1]}\nb: &b {x: 2, w: 2}\nc: *a\nd: {<<: *a, x: 3}\ne: {<<: [*a, *b]}\n",
    "a merge below a key": HEAD + "a: &a {x: 1}\nb:\n  x: 2\n  <<: *a\n",
    "a tab between tokens": HEAD + "spec:\n  a:\tb\t# c\n",
    "list": "apiVersion: v1\nkind: List\nitems:\n- " + HEAD.replace("\n", "\n  ") + "\n",
    "typed list": "apiVersion: example.com/v1\nkind: ThingList\nitems:\n- metadata: {name: a}\n",
    "json": JSON_HEAD
    + '\t"spec": ["\\ud83d\\ude80 \\/ \\ud83d", 8.0, 1e3, -0, 0.1, 9007199254740993, null, "yes", "\x7f"]}',
    "json with a BOM": codecs.BOM_UTF8 + (JSON_HEAD + '"spec": {"<<": 1}}').encode(),
    "json values in a row": (JSON_HEAD + '"spec": 1}') * 2,
    "json, then yaml": JSON_HEAD + f'"spec": 1}}\n---\n{TEXT}',
    "json with its own escapes, then yaml": JSON_HEAD + f'"spec": "\\/ \\ud83d\\ude80"}}\n---\n{TEXT}',
    "json with a trailing comma": JSON_HEAD + '"spec": 1,}',
    "flow style": "{apiVersion: example.com/v1, kind: Thing, metadata: {name: a}, spec: yes}\n",
}

REFUSED_BY_BOTH = {
    "tab": (HEAD + "spec:\n\ta: 1\n", "5: a tab indents this line"),
    "helm value": (HEAD + "spec:\n  image: {{ .Values.image }}\n", "5: {{ starts a template placeholder"),
    "helm block": (HEAD + "{{- if .Values.on }}\nspec: {}\n{{- end }}\n", "4: {{ starts a template placeholder"),
    "second document": (f"{HEAD}---\n{HEAD}spec:\n  a: 1\n b: 2\n", "10: this is not YAML"),
    "open quote": (HEAD + 'a: "b\nc: d\ne: f\n', "4: this is not YAML"),
    "text after the separator": (f"{HEAD}--- {{}}\n", "4: only a comment may follow ---"),
    "markdown": (f"```yaml\n{HEAD}```\n", "1: a Markdown fence"),
    "directive": (f"%YAML 1.1\n---\n{HEAD}", "1: kubectl does not read % directives"),
    "alias to another document": (f"{HEAD}a: &a 1\n---\n{HEAD}b: *a\n", "9: *a has no finished anchor"),
    "alias to itself": (HEAD + "a: &a [*a]\n", "4: *a has no finished anchor"),
    "infinity": (HEAD + "a: .inf\n", "4: JSON has no number .inf"),
    "null key": (HEAD + "~: 1\n", "4: a key must be a string"),
    "merge of a scalar": (HEAD + "a: {<<: 1}\n", "4: << takes a mapping"),
    "merge of an aliased list": (HEAD + "a: &a [{x: 1}]\nb: {<<: *a}\n", "5: << takes a mapping"),
    "question mark in brackets": (HEAD + "a: {url: http://x?y=1}\n", "4: kubectl does not read ? in unquoted text"),
    "escaped slash": (HEAD + 'a: "b\\/c"\n', "4: kubectl does not read \\/ in YAML"),
    "no space after a colon": (HEAD + "a: {b:[1]}\n", "4: this is not YAML"),
    "colon at the start": (HEAD + "a: [::1]\n", "4: this is not YAML"),
    "a float as an int": (HEAD + "a: !!int 1.0\n", "4: '1.0' is not a !!int"),
    "no such date": (HEAD + "a: !!timestamp 2024-02-30\n", "4: '2024-02-30' is not a !!timestamp"),
    "not base64": (HEAD + "a: !!binary a*Gk=\n", "4: !!binary needs base64"),
    "key beyond int64": (HEAD + "18446744073709551615: a\n", "4: a key must be a string"),
    "control character": (HEAD + "a: \x1b[31m\n", "4: YAML does not allow the character '\\x1b'"),
    "broken json": (JSON_HEAD + '"spec": [1 }', "2: this is not JSON"),
    "utf-16 without a BOM": (TEXT.encode("utf-16-le"), "1: is binary, UTF-32, or UTF-16 without"),
    "alias bomb": (
        HEAD + "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12)),
        "10: aliases expand this file by more than 4 MiB",
    ),
}

REFUSED_BY_US = {
    "duplicate key": (HEAD + "spec:\n  a: 1\n  a: 2\n", "6: duplicate key 'a'"),
    "forgotten separator": (HEAD + HEAD, "4: duplicate key 'apiVersion'"),
    "duplicate json key": (JSON_HEAD + '"a": 1,\n"a": 2}', "3: duplicate key 'a'"),
    "comma after a tag": (HEAD + "a: [é, !!str, b]\n", "4: kubectl reads this comma as a part of the tag"),
    "endless yaml with a colon": (HEAD + "a: [b:, " + "[" * 1_000_000, "4: "),
    "huge json number": (JSON_HEAD + '"a": 1e400}', "2: the number 1e400 is too large"),
    "latin-1": ((HEAD + "a: Zoë\n").encode("latin-1"), "4: the byte 0xeb is not UTF-8"),
    "deep yaml": (HEAD + "a: " + "[" * 200 + "]" * 200, "4: values are nested more than 100 deep"),
    "endless yaml": (HEAD + "a: " + "[" * 100_000, "4: "),
    "deep json": (JSON_HEAD + '"a": ' + "[" * 100_000, "1: values are nested more than 100 deep"),
    "deep by aliases": (
        HEAD + "a0: &a0 1\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200)),
        "104: values are",
    ),
}


@pytest.fixture
def write(tmp_path):
    def write(content):
        (path := tmp_path / "file.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return write


def ours(path):
    return [obj for document in read_documents(read_source(path)) for _, obj in document.objects()]


def kubectls(cluster, path):
    """The objects that kubectl reads, or None if it refuses the file."""
    done = cluster.kubectl("label", "--local", "-ojson", "-f", path, "absent-", check=False)
    if done.returncode:
        return None
    objects, text = [], done.stdout
    while text := text.lstrip():
        obj, end = json.JSONDecoder().raw_decode(text, text.index("{"))
        del obj["metadata"]["labels"]
        objects.append(obj)
        text = text[end:]
    return objects


def in_go(value):
    """kubectl prints a float without its point, which Python would read as an exact integer."""
    return json.loads(
        json.dumps(value), parse_int=lambda text: int(text) if -(2**63) <= int(text) < 2**63 else float(text)
    )


@pytest.mark.parametrize("name", FILES)
def test_the_objects_are_kubectls(api_server, write, name):
    path = write(FILES[name])
    expected = in_go(kubectls(api_server, path))
    assert expected
    assert ours(path) == expected
    assert same(ours(path), expected)


@pytest.mark.parametrize("name", REFUSED_BY_BOTH)
def test_kubectl_refuses_these_too(api_server, write, name):
    assert kubectls(api_server, write(REFUSED_BY_BOTH[name][0])) is None


@pytest.mark.parametrize("name", REFUSED_BY_BOTH | REFUSED_BY_US)
def test_a_refusal_has_the_file_and_line(write, name):
    content, message = (REFUSED_BY_BOTH | REFUSED_BY_US)[name]
    with pytest.raises(FileError) as refusal:
        ours(path := write(content))
    assert str(refusal.value).startswith(f"{path}:{message}")


def test_kubectl_reads_back_the_strings_that_we_write(api_server, write):
    awkward = ["", " a", "a: b", "#", "<<", "a\n", "a\n\n", "\n", " a\nb", "a\n---\nb", "\x00\x85\u2028\ufeff", "é\t"]
    obj = {"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "a"}}
    obj["spec"] = {text: text for text in SCALARS + awkward} | {"numbers": [1e-7, 0.5, 2**63 - 1]}
    assert kubectls(api_server, write(dump(obj))) == [obj]


def test_a_file_past_the_limit_is_refused(write):
    with pytest.raises(FileError, match="is larger than 16 MiB"):
        ours(write(b"#" * (MAX_BYTES + 1)))


def test_a_file_of_too_many_values_is_refused(write, monkeypatch):
    monkeypatch.setattr("crdhook.files.nodes.MAX_NODES", 20)
    with pytest.raises(FileError, match="more than 20 keys and values"):
        ours(write(f"{HEAD}---\n" * 3))


CRD = """\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
spec:
  group: example.com
  scope: Cluster
  names: {kind: Thing, plural: things}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          match: {type: string, enum: [=, '!=']}
"""


def test_a_crd_is_found_among_other_documents(write):
    crd = Resource.from_crd(write(f"{HEAD}---\n{CRD}")).crd()
    assert crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["match"]["enum"] == ["=", "!="]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEAD, "file.yaml: holds no object of kind CustomResourceDefinition"),
        (f"{CRD}---\n{CRD.replace('example.com', 'example.org')}", "holds 2 CRDs"),
        (CRD.replace("io/v1", "io/v1beta1"), ":1: apiVersion: must be apiextensions.k8s.io/v1"),
        (CRD.replace("Cluster", "cluster"), ':5: spec.scope: must be one of "Namespaced", "Cluster"'),
        (CRD.replace("served: true", "served: 'false'"), r":9: spec.versions\[0\].served: must be of type boolean"),
        (CRD.replace("enum", "enums"), ":15: .*match.enums: .* did you mean enum"),
        (CRD.replace("type: string", "type: str"), ":15: .*match.type: must be one of"),
        (CRD.replace("type: string", "pattern: '(?=a)'"), ":15: .*is not RE2"),
        (CRD + "          empty:\n", ":16: .*empty: must be a schema"),
    ],
)
def test_a_faulty_crd_is_refused_with_its_line(write, content, message):
    with pytest.raises(DefinitionError, match=message):
        Resource.from_crd(write(content))
