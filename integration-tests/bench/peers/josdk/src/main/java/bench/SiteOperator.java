package bench;

import io.fabric8.kubernetes.api.model.*;
import io.fabric8.kubernetes.api.model.apps.Deployment;
import io.fabric8.kubernetes.api.model.apps.DeploymentBuilder;
import io.fabric8.kubernetes.client.CustomResource;
import io.fabric8.kubernetes.model.annotation.Group;
import io.fabric8.kubernetes.model.annotation.Version;
import io.javaoperatorsdk.operator.Operator;
import io.javaoperatorsdk.operator.api.reconciler.Context;
import io.javaoperatorsdk.operator.api.reconciler.Reconciler;
import io.javaoperatorsdk.operator.api.reconciler.UpdateControl;
import io.javaoperatorsdk.operator.api.reconciler.Workflow;
import io.javaoperatorsdk.operator.api.reconciler.dependent.Dependent;
import io.javaoperatorsdk.operator.processing.dependent.kubernetes.CRUDKubernetesDependentResource;
import java.util.Base64;
import java.util.Map;

/** The benchmark's Site operator, written on the Java Operator SDK with managed dependents. */
public class SiteOperator {
  public record SiteSpec(String html, int replicas) {}

  public record SiteStatus(Long observedGeneration) {}

  @Group("bench.example.com")
  @Version("v1")
  public static class Site extends CustomResource<SiteSpec, SiteStatus> implements Namespaced {}

  static ObjectMeta metadata(Site site) {
    var name = site.getMetadata().getName();
    return new ObjectMetaBuilder()
        .withName(name)
        .withNamespace(site.getMetadata().getNamespace())
        .addToLabels("app", name)
        .build();
  }

  public static class Page extends CRUDKubernetesDependentResource<ConfigMap, Site> {
    @Override
    protected ConfigMap desired(Site site, Context<Site> context) {
      return new ConfigMapBuilder().withMetadata(metadata(site)).addToData("index.html", site.getSpec().html()).build();
    }
  }

  public static class Token extends CRUDKubernetesDependentResource<Secret, Site> {
    @Override
    protected Secret desired(Site site, Context<Site> context) {
      var token = Base64.getEncoder().encodeToString(site.getMetadata().getUid().getBytes());
      return new SecretBuilder().withMetadata(metadata(site)).addToData("token", token).build();
    }
  }

  public static class Server extends CRUDKubernetesDependentResource<Deployment, Site> {
    @Override
    protected Deployment desired(Site site, Context<Site> context) {
      var name = site.getMetadata().getName();
      var labels = Map.of("app", name);
      return new DeploymentBuilder()
          .withMetadata(metadata(site))
          .withNewSpec()
            .withReplicas(site.getSpec().replicas())
            .withNewSelector().withMatchLabels(labels).endSelector()
            .withNewTemplate()
              .withNewMetadata().withLabels(labels).endMetadata()
              .withNewSpec()
                .addNewContainer()
                  .withName("web")
                  .withImage("nginx:1.27")
                  .addNewPort().withContainerPort(80).withProtocol("TCP").endPort()
                  .addNewVolumeMount().withName("html").withMountPath("/usr/share/nginx/html").endVolumeMount()
                .endContainer()
                .addNewVolume().withName("html").withNewConfigMap().withName(name).endConfigMap().endVolume()
              .endSpec()
            .endTemplate()
          .endSpec()
          .build();
    }
  }

  @Workflow(dependents = {@Dependent(type = Page.class), @Dependent(type = Token.class), @Dependent(type = Server.class)})
  public static class SiteReconciler implements Reconciler<Site> {
    @Override
    public UpdateControl<Site> reconcile(Site site, Context<Site> context) {
      var status = new SiteStatus(site.getMetadata().getGeneration());
      if (status.equals(site.getStatus())) return UpdateControl.noUpdate();
      var patch = new Site();
      patch.getMetadata().setName(site.getMetadata().getName());
      patch.getMetadata().setNamespace(site.getMetadata().getNamespace());
      patch.setStatus(status);
      return UpdateControl.patchStatus(patch);
    }
  }

  public static void main(String[] arguments) throws InterruptedException {
    var operator = new Operator(options -> options.withConcurrentReconciliationThreads(32));
    operator.register(new SiteReconciler());
    operator.start();
    Thread.currentThread().join();
  }
}
