//! The benchmark's App operator, written on kube-rs.
//! With `--tuned` it strips managedFields, watches only the metadata of Secrets, and reads Secrets live.
use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::{
    Api, Client, CustomResource, Resource, ResourceExt,
    api::{PartialObjectMeta, Patch, PatchParams},
    runtime::{
        Controller, WatchStreamExt,
        controller::{Action, Config},
        reflector::{self, ObjectRef, Store},
        watcher,
    },
};
use serde::{Deserialize, Serialize};

#[derive(CustomResource, Deserialize, Serialize, Clone, Debug)]
#[kube(group = "bench.example.com", version = "v1", kind = "App", namespaced)]
#[kube(status = "AppStatus", schema = "disabled")]
struct AppSpec {
    secret: String,
}

#[derive(Deserialize, Serialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
struct AppStatus {
    ready_pods: usize,
    secret_size: usize,
}

struct Context {
    client: Client,
    pods: Store<Pod>,
    /// Absent when Secrets are read live.
    secrets: Option<Store<Secret>>,
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

fn blob_size(secret: &Secret) -> usize {
    secret.data.as_ref().and_then(|data| data.get("blob")).map_or(0, |blob| blob.0.len())
}

fn app_of(pod: &Pod) -> Option<ObjectRef<App>> {
    Some(ObjectRef::new(pod.labels().get("app")?).within(pod.metadata.namespace.as_ref()?))
}

fn apps_of(apps: &Store<App>, secret: &impl Resource) -> Vec<ObjectRef<App>> {
    let secret = secret.meta();
    let refers = |app: &App| Some(&app.spec.secret) == secret.name.as_ref() && app.metadata.namespace == secret.namespace;
    apps.state_filter(refers).iter().map(|app| ObjectRef::from_obj(&**app)).collect()
}

async fn reconcile(app: Arc<App>, context: Arc<Context>) -> kube::Result<Action> {
    let (name, namespace) = (app.name_any(), app.namespace().unwrap_or_default());
    let _ = context.pods.wait_until_ready().await;
    // A Store has no indexes, so the App's Pods are found by a scan.
    let pods = context.pods.state_filter(|pod| {
        pod.metadata.namespace == app.metadata.namespace && pod.labels().get("app") == Some(&name)
    });
    let secret_size = match &context.secrets {
        Some(secrets) => {
            let _ = secrets.wait_until_ready().await;
            secrets.get(&ObjectRef::new(&app.spec.secret).within(&namespace)).as_deref().map_or(0, blob_size)
        }
        None => {
            let secrets = Api::<Secret>::namespaced(context.client.clone(), &namespace);
            secrets.get_opt(&app.spec.secret).await?.as_ref().map_or(0, blob_size)
        }
    };
    let status = AppStatus { ready_pods: pods.iter().filter(|pod| is_ready(pod)).count(), secret_size };
    if app.status.as_ref() != Some(&status) {
        Api::<App>::namespaced(context.client.clone(), &namespace)
            .patch_status(&name, &PatchParams::default(), &Patch::Merge(serde_json::json!({ "status": status })))
            .await?;
    }
    Ok(Action::await_change())
}

#[tokio::main]
async fn main() -> kube::Result<()> {
    let tuned = std::env::args().any(|argument| argument == "--tuned");
    let client = Client::try_default().await?;
    let config = watcher::Config::default();

    let (pods, writer) = reflector::store();
    let pod_changes = watcher(Api::<Pod>::all(client.clone()), config.clone())
        .default_backoff()
        .modify(move |pod| {
            if tuned {
                pod.metadata.managed_fields = None;
            }
        })
        .reflect(writer)
        .touched_objects();
    let controller = Controller::new(Api::<App>::all(client.clone()), config.clone())
        .watches_stream(pod_changes, |pod| app_of(&pod));

    let apps = controller.store();
    let (controller, secrets) = if tuned {
        let api = Api::<PartialObjectMeta<Secret>>::all(client.clone());
        (controller.watches(api, config, move |secret| apps_of(&apps, &secret)), None)
    } else {
        let (secrets, writer) = reflector::store();
        let changes = watcher(Api::<Secret>::all(client.clone()), config).default_backoff().reflect(writer);
        (controller.watches_stream(changes.touched_objects(), move |secret| apps_of(&apps, &secret)), Some(secrets))
    };

    controller
        .with_config(Config::default().concurrency(32))
        .run(reconcile, |_, _, _| Action::requeue(Duration::from_secs(1)), Arc::new(Context { client, pods, secrets }))
        // Most Pods carry the name of no App, which the controller reports as an error.
        .for_each(|_| async {})
        .await;
    Ok(())
}
