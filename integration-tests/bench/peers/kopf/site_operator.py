"""The benchmark's Site operator, written on Kopf. Its indices serve as the cache."""

import asyncio
import base64

import kopf
from kubernetes_asyncio import client, config

SITES = ("bench.example.com", "v1", "sites")
OURS = {"app": kopf.PRESENT}


@kopf.on.startup()
async def configure(settings, memo, **_):
    settings.posting.enabled = False
    await config.load_kube_config()
    api = client.ApiClient()
    core, apps = client.CoreV1Api(api), client.AppsV1Api(api)
    memo.patchers = {
        "ConfigMap": core.patch_namespaced_config_map,
        "Secret": core.patch_namespaced_secret,
        "Deployment": apps.patch_namespaced_deployment,
    }
    memo.workers = asyncio.Semaphore(32)


@kopf.on.login()
def login(**kwargs):
    return kopf.login_with_kubeconfig(**kwargs)


@kopf.index(*SITES)
@kopf.index("v1", "configmaps", labels=OURS)
@kopf.index("v1", "secrets", labels=OURS)
@kopf.index("apps/v1", "deployments", labels=OURS)
async def cache(resource, namespace, name, body, **_):
    metadata = {key: value for key, value in body["metadata"].items() if key != "managedFields"}
    return {(resource.kind, namespace, name): {**body, "metadata": metadata}}


def desired(site):
    name = site["metadata"]["name"]
    labels = {"app": name}
    web = {
        "name": "web",
        "image": "nginx:1.27",
        "ports": [{"containerPort": 80}],
        "volumeMounts": [{"name": "html", "mountPath": "/usr/share/nginx/html"}],
    }
    pod = {"containers": [web], "volumes": [{"name": "html", "configMap": {"name": name}}]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    token = base64.b64encode(site["metadata"]["uid"].encode()).decode()
    spec = {"replicas": site["spec"]["replicas"], "selector": {"matchLabels": labels}, "template": template}
    for child in [
        {"apiVersion": "v1", "kind": "ConfigMap", "data": {"index.html": site["spec"]["html"]}},
        {"apiVersion": "v1", "kind": "Secret", "data": {"token": token}},
        {"apiVersion": "apps/v1", "kind": "Deployment", "spec": spec},
    ]:
        child["metadata"] = {"name": name, "namespace": site["metadata"]["namespace"], "labels": labels}
        kopf.append_owner_reference(child, owner=site)
        yield child


def contains(actual, wanted):
    if isinstance(wanted, dict):
        return isinstance(actual, dict) and all(contains(actual.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return isinstance(actual, list) and len(actual) == len(wanted) and all(map(contains, actual, wanted))
    return actual == wanted


async def keep(child, cache, memo):
    kind, namespace, name = child["kind"], child["metadata"]["namespace"], child["metadata"]["name"]
    if any(contains(actual, child) for actual in cache.get((kind, namespace, name), [])):
        return
    response = await memo.patchers[kind](
        name, namespace, child, field_manager="site-operator", force=True,
        _content_type="application/apply-patch+yaml", _preload_content=False,
    )
    await response.read()
    response.raise_for_status()


# An event handler, unlike a change handler, makes Kopf write no bookkeeping of its own.
@kopf.on.event(*SITES)
async def reconcile(type, body, meta, status, patch, cache, memo, **_):
    if type == "DELETED":
        return
    async with memo.workers:
        for child in desired(body):
            await keep(child, cache, memo)
    if status.get("observedGeneration") != meta["generation"]:
        patch.status["observedGeneration"] = meta["generation"]


@kopf.on.event("v1", "configmaps", labels=OURS)
@kopf.on.event("v1", "secrets", labels=OURS)
@kopf.on.event("apps/v1", "deployments", labels=OURS)
async def repair(type, resource, namespace, name, cache, memo, **_):
    if type not in ("MODIFIED", "DELETED"):
        return
    for site in cache.get(("Site", namespace, name), []):
        for child in desired(site):
            if child["kind"] == resource.kind:
                await keep(child, cache, memo)
