"""A plan names the images that a part runs, and that nothing pushes before it."""

from types import SimpleNamespace as Holder

from dunnage.deployment.missing_images import missing_images


def test_an_image_that_is_absent_or_comes_too_late_is_named():
    listed = {"before": ["docker.io/library/nginx:1"], "own": [], "after": ["a.test/late:1"]}
    data = {"components": [{"images": each} for each in listed.values()]}
    package = Holder(definition=Holder(document=Holder(data=data)))
    tree = Holder(package=package, components=listed, connected=False, outer=None)
    tree.with_inner = lambda: [tree]
    runs = dict.fromkeys(("nginx:1", "a.test/late:1", "a.test/absent:1"), "helm_release.a")
    node = Holder(name="own", component=Holder(name="own"), tree=tree, part=Holder(images=runs))
    assert [each.summary for each in missing_images([node])] == [
        "helm_release.a needs the image a.test/absent:1, which the package lacks",
        "helm_release.a needs the image a.test/late:1, which only a later component pushes",
    ]
