"""The Serve configs, the RayService and the dashboard, against the schemas of the programs that read them."""

import json
import re
from importlib import metadata

import kubernetes_validate
import pytest
import yaml
from ray._common.utils import import_attr
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from ray.serve.schema import ServeDeploySchema

from lrmt.serving.access import KEY_VARIABLE, is_loopback
from lrmt.serving.gateway import build
from lrmt.serving.metrics import COUNTERS, HISTOGRAMS
from lrmt.serving.settings import Settings
from tests.cluster.local_cluster import ROOT
from tests.cluster.test_files import KUBERNETES, read

(SERVICE,) = read("rayservice.yaml")
CLUSTER = SERVICE["spec"]["rayClusterConfig"]
CONFIGS = {file.name: file.read_text() for file in sorted((ROOT / "serve").iterdir())}


@pytest.mark.parametrize(
    "text", [*CONFIGS.values(), SERVICE["spec"]["serveConfigV2"]], ids=[*CONFIGS, "kuberay"]
)
def test_each_config_fits_serves_schema_and_builds(text, copy_run):
    settings = yaml.safe_load(text)
    assert settings.keys() <= ServeDeploySchema.model_fields.keys()  # Serve ignores any others
    config = ServeDeploySchema.model_validate(settings)
    (application,) = config.applications
    assert import_attr(application.import_path) is build
    assert build(application.args | {"runs": [str(copy_run)]})
    assert not config.logging_config.enable_access_log
    assert is_loopback(config.http_options.host) == (text in CONFIGS.values())


def test_the_rayservices_pods_fit_the_kubernetes_schema_and_need_the_key():
    for group in (CLUSTER["headGroupSpec"], *CLUSTER["workerGroupSpecs"]):
        template = {"apiVersion": "v1", "kind": "PodTemplate", "template": group["template"]}
        kubernetes_validate.validate(template, KUBERNETES, strict=True)
        assert {"secretRef": {"name": "lrmt-api-key"}} in group["template"]["spec"]["containers"][0][
            "envFrom"
        ]
    assert (
        f"lrmt-api-key --from-literal={KEY_VARIABLE}=" in (ROOT / "cluster" / "rayservice.yaml").read_text()
    )
    assert CLUSTER["authOptions"] == {"mode": "token"}
    assert CLUSTER["rayVersion"] == metadata.version("ray")


def test_the_rayservice_can_grow_to_its_replicas_and_one_more_for_a_swap():
    cluster = {"metadata": {"name": "lrmt", "namespace": "default"}, "spec": CLUSTER}
    workers = _derive_autoscaling_config_from_ray_cr(cluster)["available_node_types"]["gpu"]
    settings = Settings(**yaml.safe_load(SERVICE["spec"]["serveConfigV2"])["applications"][0]["args"])
    assert workers["max_workers"] * workers["resources"]["GPU"] > settings.max_replicas * settings.gpus


def test_the_dashboard_shows_each_metric_and_the_docs_name_each_setting():
    dashboard = json.dumps(json.loads((ROOT / "dashboards" / "serving.json").read_text())["panels"])
    shown = set(re.findall(r"ray_lrmt_serve_(\w+)_(?:total|bucket|sum|count)", dashboard))
    assert shown == COUNTERS.keys() | HISTOGRAMS.keys()
    docs = (ROOT / "docs" / "serving.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in docs] == []
