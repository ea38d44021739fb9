"""Every function gives what the real API server's gives: the same value, or the same error in the same words."""

import pytest

from support.apps.zoo import install
from support.cel import (
    ANYTHING,
    INT_OR_STRING,
    INTEGER,
    NUMBER,
    STRING,
    Comparison,
    array,
    crd_of,
    formatted,
    mapping,
    probe,
    resource_of,
    ruled,
    struct,
)


def lines(text):
    return [line.strip() for line in text.strip().split("\n")]


def words(text):
    return ["", *text.split()]


def pairs(values):
    return [{"a": a, "b": b} for a in values for b in values]


ITEM = struct(name=STRING, size=INTEGER)
SHORT = STRING | {"maxLength": 20}

# For each: the schema of `self`, the expressions, and the values.
CASES = {
    "strings": (
        struct(s=SHORT, t=SHORT, i=INTEGER),
        lines(r"""
        self.s.charAt(self.i)
        [self.s.indexOf(self.t), self.s.lastIndexOf(self.t), size(self.s), self.s.size()]
        self.s.indexOf(self.t, self.i)
        self.s.lastIndexOf(self.t, self.i)
        [self.s.lowerAscii(), self.s.upperAscii(), self.s.trim(), strings.quote(self.s), self.s + self.t]
        [self.s.replace(self.t, '_'), self.s.replace(self.t, '_', self.i)]
        [self.s.split(self.t), self.s.split(self.t, self.i)]
        self.s.substring(self.i)
        self.s.substring(1, self.i)
        [self.s.contains(self.t), self.s.startsWith(self.t), self.s.endsWith(self.t), self.s < self.t]
        size(bytes(self.s))
        """),
        [
            {"s": s, "t": t, "i": i}
            for s in ("", "abAbab", " é😀É\n\u00a0", 'a\0b"\\\x1f')
            for t in ("", "ab", "😀")
            for i in (-1, 0, 2, 6, 7)
        ],
    ),
    "regex": (
        struct(a=SHORT, b=SHORT),
        lines(r"""
        self.a.matches(self.b)
        matches(self.a, '^[a-z]+$')
        self.a.find(self.b)
        [self.a.findAll(self.b), self.a.findAll(self.b, 2), self.a.findAll(self.b, 0), self.a.findAll('[0-9]+')]
        """),
        [
            {"a": a, "b": b}
            for a in ("abc\n", "1 é22 b333")
            for b in words(r"\d* (b)(c)? ^.$ c$ \pL (?i)B ( [a a** * (?=a) \8 a{2,1} \b")
        ],
    ),
    "conversions": (
        STRING,
        ["int(self)", "uint(self)", "double(self)", "bool(self)", "duration(self)", "int(timestamp(self))"],
        [
            " 1",
            *words("""1 +1 -1 007 1.5 .5 5. 1e3 1_000 0x10 0x1p2 1e999 inf -Infinity NaN t TRUE tRUE 0 1h30m -1.5s 1d
            .5ms 1µs 9223372036854775808 18446744073709551616 2024-01-02T03:04:05Z 2024-01-02t03:04:05z
            2024-02-30T00:00:00Z 2024-01-02T3:04:05,5+01:00 2024-01-02 0000-01-01T00:00:00Z 9999999h"""),
        ],
    ),
    "numbers": (
        struct(i=INTEGER, d=NUMBER),
        lines("""
        [self.i < self.d, self.d >= self.i, 2u > self.i, self.d <= 2u, dyn(self.i) == self.d]
        self.i + 1
        -self.i
        self.i * 2
        7 / self.i
        7 % self.i
        uint(self.i) - 2u
        int(self.d)
        uint(self.d)
        [string(self.d), string(self.i), string(self.d / 3.0), string(1.0 / self.d), '%s'.format([self.d])]
        '%f|%.2f|%.0f'.format([self.d, self.d, self.d])
        '%e|%.3e'.format([self.d, self.d])
        '%d|%x|%X|%o|%b|%%'.format([self.i, self.i, self.i, self.i, self.i])
        [1, 2][self.i]
        {1: 'a'}[self.i]
        """),
        [
            {"i": i, "d": d}
            for i, d in (
                *((0, 0), (1, 1), (-255, -2.5), (2, 1234567.125), (2**63 - 1, 1e21), (-(2**63), 1e-7)),
                *((3, 100000), (4, 0.00012), (5, 2.675), (6, 0.5)),
            )
        ],
    ),
    "formatting": (
        struct(template=SHORT, value=INT_OR_STRING),
        lines("""
        self.template.format([self.value])
        self.template.format([self.value, 2.5])
        '%s %s %s %s %s'.format([null, true, b'a', duration('90.5s'), timestamp('2024-01-02T03:04:05.120Z')])
        '%s'.format([[1, 2.5, 'a', b'b', null, duration('1s'), timestamp(0), {'b': [1], 'a': [2u]}]])
        '%s %s %b %x'.format([type(self.value), type([1]), true, b'az'])
        """),
        [
            {"template": template, "value": value}
            for template in words("%s %d %f %x %b %z % %s%s%s")
            for value in (7, "é")
        ],
    ),
    "int-or-string": (
        INT_OR_STRING,
        lines("""
        type(self) == int ? self < 10 : self.endsWith('%')
        [self == 5, self == '5', self != 'a', self in [5, 6], self in ['5']]
        self > 1
        self + 1
        size(self)
        self.startsWith('5')
        self.matches('5')
        self.find('5')
        self.lowerAscii()
        self.indexOf('5')
        int(self)
        string(self)
        isQuantity(self)
        quantity(string(self)).isInteger()
        duration(self)
        self ? 1 : 2
        self.a
        has(self.a)
        """),
        [5, 50, "5", "50%", "1s"],
    ),
    "times": (
        struct(at=formatted("date-time"), day=formatted("date"), span=formatted("duration")),
        lines("""
        [int(self.at), self.at.getHours(), self.at.getDayOfWeek(), self.at.getMilliseconds(), self.at.getMonth()]
        [self.at.getHours('+05:30'), self.at.getDate('-08:00'), self.at.getDayOfYear(), self.at.getFullYear()]
        [self.at > self.day, self.at + self.span > self.at, self.span >= duration('1h')]
        self.at - self.day
        [self.span.getHours(), self.span.getMinutes(), self.span.getSeconds(), self.span.getMilliseconds()]
        [string(self.span), string(self.day), string(int(self.span))]
        [self.span, duration('1s')].sum()
        [self.at, self.day].max() == self.at
        has(self.span) || self.at > self.day
        self.?at.orValue(self.day) == self.day
        """),
        [
            {"at": at, "day": "2024-02-29", "span": span}
            for at, span in (
                ("2024-03-01T03:04:05Z", "1h30m"),
                ("2024-01-02T23:59:59.123456+02:00", "-1.5s"),
                ("1969-12-31T23:59:59.5Z", "3 days 2hr"),
                ("2024-01-02t03:04:05z", "1w"),
                ("2024-01-02T03:04:05z", "P1D"),
            )
        ],
    ),
    "bytes": (
        formatted("byte"),
        ["size(self)", "self == b'a'", "string(self)"],
        ["YQ==", "AGE=", "gA==", "YWI/", "+w=="],
    ),
    "lists": (
        struct(i=array(INTEGER), d=array(NUMBER), s=array(SHORT), m=array(INT_OR_STRING)),
        lines("""
        [self.i.isSorted(), self.d.isSorted(), self.s.isSorted(), self.m.isSorted()]
        self.i.sum()
        self.d.sum() / 2.0
        self.i.map(x, uint(x)).sum() + 1u
        self.m.sum()
        [self.i.min(), self.i.max()]
        self.d.max()
        self.s.min()
        self.m.max()
        [self.i.indexOf(2), self.i.lastIndexOf(2), self.s.indexOf('b'), self.d.indexOf(1.0), self.m.indexOf('a')]
        [sets.contains(self.i, [1, 2]), sets.equivalent(self.i, [2, 1]), sets.intersects(self.s, ['a', 'z'])]
        [self.i.all(x, x > 0), self.i.exists(x, 2 / x == 1), self.i.exists_one(x, x == 2), 2 in self.i]
        [self.i.filter(x, x > 1), self.i.map(x, x > 1, x - 1), self.i + [9]]
        self.s[1]
        [self.s.join(), self.s.join('-')]
        self.m.join(',')
        [self.i.first().orValue(-1), self.i.last().orValue(-1), self.i[?1].orValue(-1)]
        """),
        [
            {"i": [], "d": [], "s": [], "m": []},
            {"i": [1, 2, 2], "d": [1, 2.5], "s": ["a", "b"], "m": [1, 2]},
            {"i": [2, 0, -1], "d": [3, -1], "s": ["é", "b", "B"], "m": ["b", "a"]},
            {"i": [2**63 - 1, 1], "d": [0.1, 0.2], "s": [""], "m": [3, "a", 1]},
        ],
    ),
    "two variables": (
        struct(l=array(INTEGER), m=mapping(INTEGER)),
        lines("""
        [self.l.all(i, v, i < v), self.l.exists(i, v, i == v), self.l.existsOne(i, v, v == 1)]
        [self.m.all(k, v, v > 0), self.m.exists(k, v, k == 'a' && v == 1), self.m.exists_one(k, v, v == 1)]
        [self.l.transformList(i, v, i * v), self.l.transformList(i, v, i > 0, v)]
        [self.m.transformMap(k, v, v + 1), self.m.transformMap(k, v, v > 1, v)]
        self.l.transformMap(i, v, [v])
        self.l.transformMapEntry(i, v, {v: i})
        self.m.transformMapEntry(k, v, v > 1, {k + k: v})
        ['exists_one(a, b, `', "it's"].exists_one(x, x.size() > 5)
        """),
        [{"l": [], "m": {}}, {"l": [1, 2], "m": {"a": 1, "b": 2}}, {"l": [1, 1], "m": {"b": 0}}],
    ),
    "optionals": (
        struct(a=INTEGER, o=struct(b=INTEGER, m=mapping(array(ITEM))), m=mapping(INTEGER)),
        lines("""
        [self.?a.orValue(-1), self.?o.b.orValue(-1), self.?m[?'k'].or(self.?a).orValue(-1)]
        self.?a.value()
        [self.?a.hasValue(), self.?a == optional.of(1), self.?a == self.?o.?b, self.?a != optional.none()]
        [self.?a.optMap(x, x + 1).orValue(0), self.?o.optFlatMap(o, o.?b).orValue(0)]
        [dyn([?self.?a, 5]), optional.unwrap([self.?a, optional.of(2)]), [self.?o.b].unwrapOpt()]
        dyn({?'a': self.?a})
        optional.ofNonZeroValue(self.?a.orValue(0)).hasValue()
        self.?o.m.orValue({})[?'k'][?0].size.orValue(-1)
        self.o.m.all(k, self.o.m[k].all(item, item.size > 0))
        self.o.m['k'][0].name
        self.m.k
        """),
        [
            {},
            {"a": 0, "o": {}, "m": {}},
            {"a": 1, "o": {"b": 1, "m": {"k": [{"name": "n", "size": 1}]}}, "m": {"k": 3}},
            {"o": {"m": {"k": []}}},
        ],
    ),
    "nulls and defaults": (
        struct(
            n=STRING | {"nullable": True},
            d=INTEGER | {"default": 3},
            o=struct(x=INTEGER) | {"nullable": True},
            l=array(INTEGER | {"nullable": True}),
            m=mapping(INTEGER | {"nullable": True}),
            items=array(ITEM | {"nullable": True}),
        ),
        lines("""
        [has(self.n), has(self.d), has(self.o), self.?n.hasValue()]
        self.n
        self.d
        self.o == null
        self.l.map(x, type(x) == null_type)
        self.l[0] + 1
        self.l.max()
        self.items.map(x, has(x.size) || x.?name.hasValue())
        self.items[0].size
        [has(self.m.k), 'k' in self.m, dyn(self.m.k) == null]
        """),
        [
            {},
            {"n": None, "d": None, "o": None, "l": [None, 1], "items": [None, {"size": 1}], "m": {"k": None}},
            {"n": "", "o": {}, "l": [1], "m": {"k": 1}},
        ],
    ),
    "escaping": (
        struct(**dict.fromkeys(("a-b", "a.b", "a/b", "a__b", "a_b", "aB", "namespace", "in", "if", "1a"), INTEGER)),
        lines("""
        [self.a__dash__b, self.a__dot__b, self.a__slash__b, self.a__underscores__b, self.a_b, self.aB]
        [self.__namespace__, self.namespace, self.__in__, self.__if__]
        [has(self.a__dash__b), has(self.namespace), self.?a__dot__b.hasValue(), self.?__in__.hasValue()]
        self.a__dash__b
        self.__namespace__
        """),
        [{}, {"a-b": 1, "a.b": 2, "a/b": 3, "a__b": 4, "a_b": 5, "aB": 6, "namespace": 7, "in": 8, "if": 9, "1a": 0}],
    ),
    "sets": (
        struct(a=array(SHORT, "set"), b=array(SHORT, "set")),
        lines("""
        [self.a == self.b, self.a != self.b, self.a == ['y', 'x'], ['y', 'x'] == self.a, self.a == ['x', 'x']]
        [self.a + self.b, ['x'] + self.a]
        [self.a + self.b == self.b + self.a, self.?a.orValue([]) == self.b, self.a.filter(x, true) == self.b]
        [self.a in [self.b], [self.a] == [self.b], (true ? self.a : []) == self.b, [self.a].all(x, x == self.b)]
        """),
        pairs([[], ["x", "y"], ["y", "x"], ["z", "x"]]),
    ),
    "sets of other things": (
        struct(
            i=array(INTEGER, "set"),
            d=array(NUMBER, "set"),
            t=array(formatted("date"), "set"),
            o=array(ITEM | {"x-kubernetes-map-type": "atomic"}, "set"),
        ),
        ["self.i == self.i", "self.d == self.d", "self.t == self.t", "self.o == self.o"],
        [{"i": [1], "d": [1], "t": ["2024-01-02"], "o": [{"size": 1}]}, {"i": [], "d": [1.5], "t": [], "o": []}],
    ),
    "keyed lists": (
        array(struct(l=array(ITEM, keys=["name"]))) | {"maxItems": 2},
        lines("""
        [self[0].l == self[1].l, self[0] == self[1], self[0] in [self[1]], self.indexOf(self[1]) == 0]
        (self[0].l + self[1].l).map(item, item.size)
        self.all(x, self.exists_one(y, x == y))
        [sets.contains(self, [self[1]]), sets.equivalent([self[0]], [self[1]]), self.lastIndexOf(self[0]) == 1]
        self.map(x, x.l).filter(l, size(l) > 0)[0] == self[1].l
        """),
        [
            [{"l": [{"name": name, "size": size} for name, size in items]} for items in pair.values()]
            for pair in pairs([[("a", 1), ("b", 2)], [("b", 2), ("a", 1)], [("b", 3), ("c", 1)]])
        ],
    ),
    "loose objects": (
        array(struct(n=INTEGER | {"nullable": True}, free=ANYTHING) | ANYTHING) | {"maxItems": 2},
        ["self[0] == self[1]"],
        [
            list(pair.values())
            for pair in pairs(
                [{}, {"n": None}, {"n": 1}, {"x": 1}, {"x": [2]}, {"y": 1}, {"free": {"a": 1}}, {"free": 1}]
            )
        ],
    ),
    "urls": (
        STRING,
        lines("""
        isURL(self)
        [url(self).getScheme(), url(self).getHost(), url(self).getHostname(), url(self).getPort()]
        url(self).getEscapedPath()
        url(self).getQuery()
        url(self) == url('https://example.com/a')
        format.uri().validate(self).orValue([])
        """),
        [
            *("https://a b/", "https://a/b c/é?k=a b", "https://a/\n"),
            *words("""https://example.com/a HTTPS://example.com/a https://u:p@Example.com:8080/a%2Fb?x=1&x=2&y&z=%zz;#f
            /path //host/path ///a example.com ../a * :a mailto:a@b?x=1 https:// https:/a https://a: https://a:b
            https://a:1:2 https://[::1]:80/ https://[::1 https://[1.2.3.4] https://[fe80::1%25en0] https://[x]
            https://a#f https://a/#f https://a/#%zz https://a/%zz https://a%41 https://é.com/[a]!* https://u^@a
            https://a/?a+b=c%20d https://a/{b}! 1a://b https://a[::1]"""),
        ],
    ),
    "addresses": (
        STRING,
        lines("""
        isIP(self)
        ip.isCanonical(self)
        [string(ip(self)), string(ip(self).family())]
        [ip(self).isUnspecified(), ip(self).isLoopback(), ip(self).isGlobalUnicast(), ip(self) == ip('::1')]
        [ip(self).isLinkLocalMulticast(), ip(self).isLinkLocalUnicast(), type(ip(self)) == net.IP]
        [cidr('10.0.0.0/8').containsIP(self), cidr('::/0').containsIP(ip(self))]
        """),
        words("""10.1.2.3 0.0.0.0 127.0.0.9 255.255.255.255 224.0.0.1 224.0.1.1 169.254.1.1 01.2.3.4 1.2.3 1.2.3.4.5
        1.2.3.256 1..2.3 1.2.3. 1.2.3.x 1.2.3.4/8 x % :: ::1 0:0:0:0:0:0:0:1 2001:DB8::1 ff02::1 ff12::1 ff05::1 fe80::1
        fe80::1%eth0 fe80::1% ::ffff:1.2.3.4 ::1.2.3.4 1::2::3 1:2 12345:: 1:2:3:4:5:6:7:8:9 1:2:3:4:5:6:7:: 1: :1
        1:2:3:4::5:6:7:8 1:1.2.3.4 ::g ::1x 1:0:0:2:0:0:0:3"""),
    ),
    "networks": (
        STRING,
        lines("""
        isCIDR(self)
        [string(cidr(self)), string(cidr(self).masked()), string(cidr(self).ip()), string(cidr(self).prefixLength())]
        [cidr(self) == cidr(self).masked(), cidr(self).containsIP('10.1.0.1'), cidr(self).containsCIDR('10.1.0.0/16')]
        cidr('10.0.0.0/8').containsCIDR(self)
        """),
        words("""10.0.0.0/8 10.1.2.3/16 10.1.0.0/24 0.0.0.0/0 10.0.0.0 10.0.0.0/33 10.0.0.0/08 10.0.0.0/ 10.0.0/8
        10.0.0.0/-1 2001:DB8::1/32 ::/0 ::1/129 ::ffff:1.2.3.4/120 fe80::%a/64"""),
    ),
    "quantities": (
        STRING,
        lines("""
        isQuantity(self)
        [quantity(self).isInteger(), quantity(self) == quantity('1000m'), quantity(self) in [quantity('1Ki')]]
        quantity(self).asInteger()
        string(quantity(self).asApproximateFloat())
        [sign(quantity(self)), quantity(self).compareTo(quantity('1k'))]
        [quantity(self).isLessThan(quantity('1')), quantity(self).isGreaterThan(quantity('1Gi'))]
        quantity(self).add(1).asInteger()
        quantity(self).sub(quantity('1k')).asInteger()
        string(quantity(self).add(quantity('500m')).sub(2).asApproximateFloat())
        """),
        [
            "1 Gi",
            *words("""0 1 -1 +1 1000m 1.0 1. .5 . + m 1024 1Ki 1.5Gi 1Gi 100Ti 1Pi 8Ei 100Ei 1k 1K 1e3 1E3 1e-3
            1E 10E 1e
            1n 0.1n 0.0000000000 9223372036854775807 999999999999999999 1e30 1ki 1Gb 1.2.3 0.3 007 1e+2 1m1 Ei"""),
        ],
    ),
    "versions": (
        STRING,
        lines("""
        [isSemver(self), isSemver(self, true)]
        [semver(self).major(), semver(self).minor(), semver(self).patch()]
        [semver(self, true).major(), semver(self, true).compareTo(semver('1.2.3-rc.2'))]
        [semver(self).isLessThan(semver('1.2.3')), semver(self).isGreaterThan(semver('1.2.3-1'))]
        semver(self) == semver('1.2.3+x')
        """),
        words("""1.2.3 v1.2.3 1.2 1 v01.02.03 1.10.0 1.2.3-rc.10 1.2.3-rc 1.2.3-rc.2.a 1.2.3-0 1.2.3-01 1.2.3+b.1
        1.2.3- 1.2.3+ 1.2.3-a_b 1.2.3+a_b 1.2-rc 1..3 a.b.c 1.2.x 1.2.3.4
        1.2.00-a 1.2.-a 99999999999999999999.0.0"""),
    ),
    "formats": (
        STRING,
        [
            *(
                f"format.{name}().validate(self).orValue([])"
                for name in words("""dns1123Label dns1123Subdomain dns1035Label dns1123LabelPrefix qualifiedName
                dns1123SubdomainPrefix dns1035LabelPrefix labelValue uuid byte date datetime""")[1:]
            ),
            "format.named(self).hasValue()",
            "format.named('labelValue').value().validate(self).hasValue()",
        ],
        [
            *("a" * 64, "a." * 127 + "a", "a\n"),
            *words("""a a- a_- 1a a.b A_b a/b /b a/ a/b/c A/b uuid YQ== 2024-01-02 2024-01-02T03:04:05Z
            123e4567-e89b-12d3-a456-426614174000"""),
        ],
    ),
}


def revealing(expression):
    """A rule that always fails, with the value of the expression as its message, or else with its error."""
    text = f"'%s'.format([[{expression}]])"
    return {"rule": f"{text} == ''", "messageExpression": text, "message": expression}


@pytest.fixture(scope="module")
def probes(api_server, tmp_path_factory):
    fields = {name: ruled(schema, *map(revealing, expressions)) for name, (schema, expressions, _) in CASES.items()}
    crd = crd_of(struct(**{name.replace(" ", "_"): schema for name, schema in fields.items()}))
    install(api_server, crd)
    yield resource_of(crd, tmp_path_factory.mktemp("crd"))
    api_server.remove(crd["metadata"]["name"])


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_values_and_errors(api_server, probes, name):
    comparison = Comparison(api_server, probes)
    _, _, values = CASES[name]
    for value in values:
        comparison.create(probe(**{name.replace(" ", "_"): value}))
    comparison.assert_agreement()
    assert comparison.verdicts["refused by a rule"] == len(values)
