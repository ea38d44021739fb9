"""`check` refuses the very rules that the real API server refuses, their cost aside."""

import re

from support.app_files import at_level, checked
from support.cel import (
    ANYTHING,
    BOOLEAN,
    INT_OR_STRING,
    INTEGER,
    NUMBER,
    STRING,
    array,
    crd_of,
    formatted,
    mapping,
    ruled,
    struct,
)
from support.kube import CRDS
from support.sketch import from_crd

ITEM = struct(name=STRING, ok=BOOLEAN)
FIELDS = struct(
    i=INTEGER,
    d=NUMBER,
    s=STRING,
    n=STRING | {"nullable": True},
    either=INT_OR_STRING,
    at=formatted("date-time"),
    span=formatted("duration"),
    raw=formatted("byte"),
    item=ITEM,
    twin=ITEM,
    items=array(ITEM),
    byName=mapping(ITEM),
    grid=array(array(ITEM)),
    groups=mapping(array(struct(inner=mapping(array(BOOLEAN))))),
    free=ANYTHING,
    frees=array(ANYTHING),
    open=struct(a=INTEGER) | ANYTHING,
    embedded={"type": "object", "x-kubernetes-embedded-resource": True} | ANYTHING,
    **{"a-b": INTEGER, "namespace": STRING, "in": INTEGER},
)
EXPRESSIONS = r"""
self.i > 0 ;; self.nope > 0 ;; has(self.nope) ;; self.?nope.hasValue() ;; self.i ;; self.either ;; dyn(true) ;; nope
self.i > ;; self.s == 'a ;; self.i == 'a' ;; self.i == 1.0 ;; self.i < 1.5 ;; self.d > 1 ;; self.d + 1 > 0.0
self.i == 1u ;; self.i < 1u ;; self.n == null ;; self.item == null ;; self.items == null ;; self.at == null
self.byName == null ;; self.either == null ;; self.either > 1 ;; self.either.size() > 1 ;; self.either + 1 > 1
self.at > '2024' ;; self.at + self.span > self.at ;; self.span > 5 ;; self.raw == 'a' ;; self.raw == b'a'
self.item == self.twin ;; self.item == oldSelf.item ;; self.item == {'name': 'a'} ;; self.item['name'] == 'a'
size(self.item) > 0 ;; 'name' in self.item ;; self.item.all(k, true) ;; self.item in self.items
self.items.all(x, x.ok) ;; self.items.all(x, x.okay) ;; self.items.all(x, x.name) ;; self.items['a'].ok
self.byName.a.ok ;; self.byName['a'].okay ;; self.byName[0].ok ;; self.byName.all(k, v, v.ok && k != '')
self.grid[0][0].ok ;; self.grid[0][0].okay ;; self.grid[0].ok ;; self.grid.all(r, r.all(x, x.name > 1))
self . groups.a[0].inner.b[0] ;; self.groups.a[0].inner.b[0] == 1 ;; self.?groups.?a[?0].inner.b[?0].orValue(true)
'é😀' != '' && self.groups.all(k, self.groups[k].all(g, has(g.inner) && g.inner.x.all(b, b)))
has(self.free) ;; has(self.frees) ;; self.open.a > 0 ;; has(self.open.b) ;; self.embedded.metadata.name != ''
has(self.embedded.metadata.labels) ;; self.embedded.kind != '' ;; has(self.embedded.spec)
self.a__dash__b > 0 ;; self.`a-b` > 0 ;; self.namespace != '' ;; self.__namespace__ != '' ;; self.in > 0
self.__in__ > 0 ;; self.__i__ > 0 ;; has(self) ;; has(self.items[0]) ;; self.items.all(if, true)
size([1, 'a']) > 0 ;; size([1, self.either]) > 0 ;; size([dyn(1), dyn('a')]) > 0 ;; size({'a': 1, 'b': 'c'}) > 0
size({'a': 1, 2: 1}) > 0 ;; size([[1], []]) > 0 ;; size([[], [1]]) > 0 ;; size([?self.?i, 1]) > 0 ;; self.i in [1, 2.0]
size([self.item, null]) > 0 ;; size({'a': [], 'b': [1]}) > 0 ;; size([self.?i, optional.none()]) > 0
(true ? 1 : 'a') == 1 ;; (true ? self.s : null) == 'a' ;; (true ? self.item : null) == self.item ;; self.s in []
self.s.matches('(') ;; matches(self.s, '(') ;; matches('(', self.s) ;; self.s.matches('(?=a)')
self.s.find('[') == ''
self.s.matches('\\d') ;; self.s.matches('\d') ;; self.s.matches(r'\d') ;; self.s.findAll('*').size() > 0
self.s.matches('(?P<a>b)') ;; self.s.matches('(?<a>b)') ;; self.s.matches('a{1001}') ;; self.s.matches('\\C')
duration('1d') > self.span ;; timestamp('x') > self.at ;; int('a') > 0 ;; quantity('x').isInteger() ;; 1 / 0 > 0
'%d'.format(['a']) == '' ;; '%s %s'.format([1]) == '' ;; '%s'.format([1, 2]) == '' ;; '%f'.format([1]) == ''
'%s %d'.format(['a', self.either]) == '' ;; '%s'.format([self.item]) == '' ;; '%z'.format([1]) == ''
'%s'.format([[self.item]]) == '' ;; '%s'.format([self.items]) == '' ;; '%s'.format([quantity('1')]) == ''
self.s.reverse() == '' ;; math.abs(1) > 0 ;; cel.bind(x, 1, x > 0) ;; base64.encode(b'a') == '' ;; self.s.nope()
self.s.substring('a') == '' ;; self.items.sum() > 0 ;; self.items.isSorted() ;; self.items.join() == ''
self.items.indexOf('a') > 0 ;; sets.contains([1], ['a']) ;; [].sum() == 0 ;; self.items.existsOne(x, x.ok)
quantity(self.i).isInteger() ;; quantity('1') > quantity('2') ;; quantity('1').sign() > 0 ;; string(quantity('1')) == ''
quantity('1').isLessThan(semver('1.0.0')) ;; url(self.s).getPort() == 80 ;; ip(self.s).isCanonical()
ip(self.s) == '1'
format.nope().validate('').hasValue() ;; format.uuid().validate(self.s) ;; format.uuid().validate('') == optional.none()
self.?i > 0 ;; self.?i.orValue('a') == 'a' ;; self.?i == null ;; oldSelf.hasValue() ;; self.?s.size() > 0
type(self.either) == string ;; type(self.at) == google.protobuf.Timestamp ;; type(self.i) == type(self.s)
self.items.all(oldSelf, oldSelf.ok) ;; self.items.map(x, x.name).all(self, self != '') ;; true // `a comment
"""
ENTRIES = [
    {"rule": "true", "optionalOldSelf": False},
    {"rule": "oldSelf.i > 0", "optionalOldSelf": True},
    {"rule": "oldSelf.value().grid[0][0].ok", "optionalOldSelf": True},
    {"rule": "oldSelf.grid[0][0].ok.orValue(true)", "optionalOldSelf": True},
    {"rule": "self == oldSelf", "optionalOldSelf": True},
    {"rule": "self.items.all(oldSelf, oldSelf.ok)", "optionalOldSelf": True},
    *({"rule": "true", "messageExpression": text} for text in ("self.i", "self.either", "self.nope", "oldSelf.s")),
]
PLACES = [
    array(ruled(INTEGER, "self == oldSelf")),
    array(ruled(INTEGER, "self == oldSelf"), "set"),
    ruled(array(INTEGER), "self == oldSelf"),
    array(ruled(ITEM, "self == oldSelf"), keys=["name"]),
    array(struct(a=array(ruled(ITEM, "self == oldSelf"), keys=["name"]))),
    mapping(ruled(ITEM, "self == oldSelf")),
    ruled(ANYTHING, "true"),
    ruled(mapping(ANYTHING), "size(self) > 0"),
    ruled(INTEGER | {"default": 0}, "self > 0"),
    ruled(INTEGER | {"default": 1}, "self > 0", "self == oldSelf"),
    ruled(INTEGER | {"default": 1}, "self > oldSelf"),
    ruled(INTEGER | {"default": 1}, {"rule": "oldSelf.hasValue()", "optionalOldSelf": True}),
    struct(a=ruled(INTEGER, "self > 0")) | {"default": {"a": 0}},
    ruled(struct(a=INTEGER | {"default": 1}) | {"default": {}}, "self.a > 0"),
]


def refusals(api_server, schema):
    response = api_server.request("POST", CRDS, crd_of(schema, "Lint"), query={"dryRun": "All"}, check=False)
    causes = response.body["details"]["causes"] if response.status >= 300 else []
    return [cause for cause in causes if "cost" not in cause["message"]]


def said(schema):
    """The errors of `crdhook check`, and its notes on what older clusters refuse."""
    findings = checked(from_crd(crd_of(schema, "Lint")), 1)
    assert "cel-skipped" not in [each["check"] for each in findings]
    too_new = [each["message"] for each in findings if each["check"] == "cel-release"]
    return [each["message"] for each in at_level("error", findings)], too_new


def errors(schema):
    return said(schema)[0]


def test_expressions(api_server):
    rules = [rule.strip() for rule in re.split(";;|\n", EXPRESSIONS.strip())]
    live = {}
    for cause in refusals(api_server, struct(spec=ruled(FIELDS, *rules))):
        live[rules[int(re.search(r"validations\[(\d+)\]", cause["field"])[1])]] = cause["message"][-300:]
    ours = {rule: errors(struct(spec=ruled(FIELDS, rule))) for rule in rules}
    unlike = [f"{rule}: {ours[rule] or live[rule]}" for rule in rules if bool(ours[rule]) != (rule in live)]
    assert not unlike, "\n".join(unlike)
    assert 50 < len(live) < len(rules) - 50


def test_entries_places_and_defaults(api_server):
    schemas = [struct(spec=node) for node in [*(ruled(FIELDS, entry) for entry in ENTRIES), *PLACES]]
    schemas += [ruled(struct(), f"has(self.metadata.{name})") for name in ("name", "generateName", "namespace")]
    found = [(str(schema)[-200:], errors(schema), refusals(api_server, schema)) for schema in schemas]
    unlike = [f"{schema}: {ours or live}" for schema, ours, live in found if bool(ours) != bool(live)]
    assert not unlike, "\n".join(unlike)


def test_a_misspelt_field_gets_a_suggestion():
    assert errors(struct(spec=ruled(FIELDS, "self.grid[0][0].nmae != ''"))) == [
        "v1: spec: the CEL rule \"self.grid[0][0].nmae != ''\" does not compile: "
        "undefined field 'nmae' (did you mean name?)"
    ]


def test_the_newest_list_functions_run_and_get_a_warning():
    rule = "[2, 1, 2].distinct().sort() == lists.range(3).slice(1, 3) && [[1]].flatten().sortBy(x, -x).reverse() == [1]"
    refused, [warning] = said(struct(spec=ruled(INTEGER | {"default": 0}, rule)))
    assert refused == []
    assert "distinct, flatten, lists.range, reverse, slice, sort, sortBy, and so" in warning


FIRST_ACCEPTED = {
    "quantity(self.s).isInteger() && isURL(self.s) && self.?s.hasValue() && self.s.split('a').join() == ''": 29,
    "self.items.all(x, x.ok) && [self.i].indexOf(1) > 0": 29,
    "sets.contains([1], [self.i])": 30,
    "'%d'.format([self.i]) == ''": 30,
    "strings.quote(self.s) == ''": 30,
    "isIP(self.s)": 31,
    "cidr(self.s).prefixLength() > 0": 31,
    "format.uuid().validate(self.s).hasValue()": 32,
    "format.named(self.s).hasValue() && isCIDR(self.s)": 32,
    "self.items.all(index, x, x.ok)": 33,
    "self.byName.transformMap(k, v, v.ok).size() > 0": 33,
    "self.items.first().hasValue()": 33,
    "[self.?i].unwrapOpt().size() > 0": 33,
    "semver(self.s).major() > 0": 34,
    "[self.i].sort()[0] > 0": 35,
}


def test_a_rule_that_the_oldest_cluster_refuses_names_the_first_that_takes_it(api_server):
    minor = int(api_server.request("GET", "/version").body["minor"])
    for rule, first in FIRST_ACCEPTED.items():
        schema = struct(spec=ruled(FIELDS, rule))
        refused, warnings = said(schema)
        needs = [warning.partition("needs Kubernetes ")[2] for warning in warnings]
        assert (refused, needs) == ([], [f"1.{first}"] if first > 29 else []), rule
        assert bool(refusals(api_server, schema)) == (first > minor), rule
