"""The rendered chart against the worker's real options. It needs helm, so deploy/check runs it."""

import argparse
import subprocess
from pathlib import Path

import pytest
import yaml

from streamproc.cli.options import parse
from streamproc.cli.run import Options

HERE = Path(__file__).parent


def render(*changes):
    command = ["helm", "template", "clicks", HERE / "streamproc", "--values", HERE / "example-values.yaml"]
    done = subprocess.run([*command, *(f"--set={c}" for c in changes)], capture_output=True, text=True)
    if done.returncode:
        raise ValueError(done.stderr)
    return {manifest["kind"]: manifest for manifest in yaml.safe_load_all(done.stdout) if manifest}


def pod_of(manifests):
    return manifests["StatefulSet"]["spec"]["template"]


def test_the_worker_takes_the_rendered_arguments_and_settings(tmp_path):
    manifests = render('settings.filter={type=a"b<c}', "settings.create-topics=false", "webPort=7000")
    (tmp_path / "streamproc.toml").write_text(manifests["ConfigMap"]["data"]["streamproc.toml"])
    (worker,) = pod_of(manifests)["spec"]["containers"]
    command, *arguments = (argument.replace("/etc/streamproc", str(tmp_path)) for argument in worker["args"])
    options = parse(argparse.ArgumentParser(), Options, arguments)
    assert command == "run"
    assert (options.shards, options.ad_field, options.create_topics) == (12, ("ad.id", "placement"), False)
    assert options.filter == ('type=a"b<c',)
    assert options.web_port == worker["ports"][0]["containerPort"] == 7000
    mounts = {mount["name"]: Path(mount["mountPath"]) for mount in worker["volumeMounts"]}
    assert options.sasl_password_file.parent == mounts["secret"]


@pytest.mark.parametrize("changes", [(), ("persistence.enabled=false", "secret=")])
def test_every_mount_has_a_volume(changes):
    manifests = render(*changes)
    pod = pod_of(manifests)["spec"]
    claims = manifests["StatefulSet"]["spec"].get("volumeClaimTemplates", [])
    offered = [volume["name"] for volume in pod["volumes"]] + [claim["metadata"]["name"] for claim in claims]
    assert sorted(offered) == sorted(mount["name"] for mount in pod["containers"][0]["volumeMounts"])


def test_every_selector_finds_the_workers():
    manifests = render()
    selectors = [
        manifests[kind]["spec"]["selector"] for kind in ("StatefulSet", "PodDisruptionBudget", "PodMonitor")
    ]
    for labels in [manifests["Service"]["spec"]["selector"], *(s["matchLabels"] for s in selectors)]:
        assert labels == pod_of(manifests)["metadata"]["labels"]


def test_a_changed_setting_restarts_the_workers():
    assert pod_of(render()) != pod_of(render("settings.grace=10m"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("settings.sasl-password=hunter2", "put it in a Secret"),
        ("settings.broker=", "set settings.broker"),
        ("image.repository=", "set image.repository"),
    ],
)
def test_unsafe_or_missing_values_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        render(change)
