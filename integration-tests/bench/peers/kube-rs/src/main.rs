//! The benchmark's Site operator, written on kube-rs.
use std::{collections::BTreeMap, fmt::Debug, sync::Arc, time::Duration};

use futures::{Stream, StreamExt};
use k8s_openapi::{
    ByteString,
    api::{
        apps::v1::{Deployment, DeploymentSpec},
        core::v1::{
            ConfigMap, ConfigMapVolumeSource, Container, ContainerPort, PodSpec, PodTemplateSpec, Secret, Volume,
            VolumeMount,
        },
    },
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::{
    Api, Client, CustomResource, Resource, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams},
    core::NamespaceResourceScope,
    runtime::{
        Controller, WatchStreamExt,
        controller::{Action, Config},
        predicates,
        reflector::{self, ObjectRef, Store},
        watcher,
    },
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

#[derive(CustomResource, Deserialize, Serialize, Clone, Debug)]
#[kube(group = "bench.example.com", version = "v1", kind = "Site", namespaced)]
#[kube(status = "SiteStatus", schema = "disabled")]
struct SiteSpec {
    html: String,
    replicas: i32,
}

#[derive(Deserialize, Serialize, Clone, Debug)]
#[serde(rename_all = "camelCase")]
struct SiteStatus {
    observed_generation: Option<i64>,
}

struct Context {
    client: Client,
    pages: Store<ConfigMap>,
    secrets: Store<Secret>,
    servers: Store<Deployment>,
}

trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static
{
}
impl Kind for Site {}
impl Kind for ConfigMap {}
impl Kind for Secret {}
impl Kind for Deployment {}

/// A cache without managedFields, and the stream of changes that fills it.
fn cache<K: Kind>(client: &Client) -> (Store<K>, impl Stream<Item = Result<K, watcher::Error>> + Send + use<K>) {
    let (store, writer) = reflector::store();
    let changes = watcher(Api::<K>::all(client.clone()), watcher::Config::default())
        .default_backoff()
        .modify(|object| object.meta_mut().managed_fields = None)
        .reflect(writer)
        .touched_objects();
    (store, changes)
}

/// Applies the object unless the cached one has its metadata and `same` content.
async fn keep<K: Kind>(client: &Client, store: &Store<K>, desired: K, same: fn(&K, &K) -> bool) -> kube::Result<()> {
    let _ = store.wait_until_ready().await;
    let is_settled = store.get(&ObjectRef::from_obj(&desired)).is_some_and(|actual| {
        actual.labels().get("app") == desired.labels().get("app")
            && actual.owner_references() == desired.owner_references()
            && same(&actual, &desired)
    });
    if !is_settled {
        Api::<K>::namespaced(client.clone(), &desired.namespace().unwrap_or_default())
            .patch(&desired.name_any(), &PatchParams::apply("site-operator").force(), &Patch::Apply(&desired))
            .await?;
    }
    Ok(())
}

/// The fields that we set, without those that the server defaults.
fn shape(server: &Deployment) -> Option<impl PartialEq + '_> {
    let spec = &server.spec;
    let pod = spec.template.spec.as_ref()?;
    let web = pod.containers.first()?;
    let port = web.ports.as_ref()?.first()?.container_port;
    let page = &pod.volumes.as_ref()?.first()?.config_map.as_ref()?.name;
    Some((spec.replicas, &spec.template.metadata, &web.name, &web.image, port, &web.volume_mounts, page))
}

fn server_spec(site: &Site, labels: BTreeMap<String, String>) -> DeploymentSpec {
    let web = Container {
        name: "web".into(),
        image: Some("nginx:1.27".into()),
        ports: Some(vec![ContainerPort { container_port: 80, ..Default::default() }]),
        volume_mounts: Some(vec![VolumeMount {
            name: "html".into(),
            mount_path: "/usr/share/nginx/html".into(),
            ..Default::default()
        }]),
        ..Default::default()
    };
    let html = Volume {
        name: "html".into(),
        config_map: Some(ConfigMapVolumeSource { name: site.name_any(), ..Default::default() }),
        ..Default::default()
    };
    DeploymentSpec {
        replicas: Some(site.spec.replicas),
        selector: LabelSelector { match_labels: Some(labels.clone()), ..Default::default() },
        template: PodTemplateSpec {
            metadata: Some(ObjectMeta { labels: Some(labels), ..Default::default() }),
            spec: Some(PodSpec { containers: vec![web], volumes: Some(vec![html]), ..Default::default() }),
        },
        ..Default::default()
    }
}

async fn reconcile(site: Arc<Site>, context: Arc<Context>) -> kube::Result<Action> {
    let client = &context.client;
    let labels = BTreeMap::from([("app".to_string(), site.name_any())]);
    let metadata = ObjectMeta {
        name: site.metadata.name.clone(),
        namespace: site.namespace(),
        labels: Some(labels.clone()),
        owner_references: Some(site.controller_owner_ref(&()).into_iter().collect()),
        ..Default::default()
    };

    let data = Some(BTreeMap::from([("index.html".to_string(), site.spec.html.clone())]));
    let page = ConfigMap { metadata: metadata.clone(), data, ..Default::default() };
    keep(client, &context.pages, page, |a, b| a.data == b.data).await?;

    let token = ByteString(site.uid().unwrap_or_default().into_bytes());
    let data = Some(BTreeMap::from([("token".to_string(), token)]));
    let secret = Secret { metadata: metadata.clone(), data, ..Default::default() };
    keep(client, &context.secrets, secret, |a, b| a.data == b.data).await?;

    let server = Deployment { metadata, spec: server_spec(&site, labels), ..Default::default() };
    keep(client, &context.servers, server, |a, b| shape(a) == shape(b)).await?;

    let generation = site.metadata.generation;
    if site.status.as_ref().and_then(|status| status.observed_generation) != generation {
        let status = serde_json::json!({ "status": SiteStatus { observed_generation: generation } });
        Api::<Site>::namespaced(client.clone(), &site.namespace().unwrap_or_default())
            .patch_status(&site.name_any(), &PatchParams::default(), &Patch::Merge(status))
            .await?;
    }
    Ok(Action::await_change())
}

#[tokio::main]
async fn main() -> kube::Result<()> {
    let client = Client::try_default().await?;
    let (sites, site_changes) = cache::<Site>(&client);
    let (pages, page_changes) = cache::<ConfigMap>(&client);
    let (secrets, secret_changes) = cache::<Secret>(&client);
    let (servers, server_changes) = cache::<Deployment>(&client);
    Controller::for_stream(site_changes.predicate_filter(predicates::generation, Default::default()), sites)
        .owns_stream(page_changes)
        .owns_stream(secret_changes)
        .owns_stream(server_changes)
        .with_config(Config::default().concurrency(32))
        .run(
            reconcile,
            |_, _, _| Action::requeue(Duration::from_secs(1)),
            Arc::new(Context { client, pages, secrets, servers }),
        )
        .for_each(|result| async {
            if let Err(error) = result {
                eprintln!("{error:?}");
            }
        })
        .await;
    Ok(())
}
