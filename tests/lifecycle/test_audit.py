"""`crdhook audit` on a real API server."""

from lifecycle.world import findings


def edited(world, old, new):
    text = world.app().read_text()
    assert old in text
    (path := world.folder / f"edited_{abs(hash(new))}.py").write_text(text.replace(old, new))
    return path


def test_it_reports_what_the_next_release_would_trip_over(world):
    world.apply("v1alpha1", "plain", {"workerCount": 1})
    world.apply("v1alpha1", "large", {"workerCount": 50}, namespace="kube-public")
    world.apply("v1alpha1", "legacy", {"legacy": "x"})
    world.apply("v1beta1", "urgent", {"priority": 900}, manager="modern")
    world.apply("v1alpha1", "ipv6", {"address": "fe80:1"})
    before = world.revision()

    report = world.report("audit", "--chunk-size=2", app=world.app())
    assert report["counts"] == {"objects": 5, "unconvertible": 0, "pruned": 0, "invalid": 0, "stashed": 2}
    said = {(each["level"], each["subject"]): each["message"] for each in report["findings"]}
    assert said.pop(("warning", "deployer")).startswith("wrote 4 objects as v1alpha1, last at 2")
    assert said == {
        ("info", "default/legacy"): "as v1beta1, it stashes spec.legacy of v1alpha1",
        ("info", "default/urgent"): "as v1alpha1, it stashes spec.priority of v1beta1",
    }

    stricter = world.app(most_workers=10)
    assert findings(world.report("audit", app=stricter, code=1)) == [("check", "kube-public/large")]
    assert world.report("audit", "jobs", "-n", "default", app=stricter)["counts"]["objects"] == 4
    for old, new, expected in [
        ("le=1000", "le=100", ("schema", "default/urgent")),
        ("host=host,", 'host=host[: 1 // (host != "fe80")],', ("convert", "default/ipv6")),
        ("legacy", "ancient", ("pruned", "default/legacy")),
    ]:
        assert findings(world.report("audit", app=edited(world, old, new), code=1)) == [expected]
    assert world.revision() == before
