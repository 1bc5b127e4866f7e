// The benchmark's Site operator, written on controller-runtime.
package main

import (
	"context"
	"flag"
	"log"
	"os"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

type siteReconciler struct{ client.Client }

func (r *siteReconciler) Reconcile(ctx context.Context, site *Site) (ctrl.Result, error) {
	if !site.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, nil
	}
	meta := metav1.ObjectMeta{Namespace: site.Namespace, Name: site.Name}

	page := &corev1.ConfigMap{ObjectMeta: meta}
	if err := r.keep(ctx, site, page, func() {
		page.Data = map[string]string{"index.html": site.Spec.HTML}
	}); err != nil {
		return ctrl.Result{}, err
	}

	secret := &corev1.Secret{ObjectMeta: meta}
	if err := r.keep(ctx, site, secret, func() {
		secret.Data = map[string][]byte{"token": []byte(site.UID)}
	}); err != nil {
		return ctrl.Result{}, err
	}

	server := &appsv1.Deployment{ObjectMeta: meta}
	if err := r.keep(ctx, site, server, func() { shapeServer(site, &server.Spec) }); err != nil {
		return ctrl.Result{}, err
	}

	if site.Status.ObservedGeneration == site.Generation {
		return ctrl.Result{}, nil
	}
	patch := client.MergeFrom(site.DeepCopy())
	site.Status.ObservedGeneration = site.Generation
	return ctrl.Result{}, r.Status().Patch(ctx, site, patch)
}

// keep reads the object from the cache and writes it only if shape changes it.
func (r *siteReconciler) keep(ctx context.Context, site *Site, object client.Object, shape func()) error {
	_, err := controllerutil.CreateOrUpdate(ctx, r.Client, object, func() error {
		labels := object.GetLabels()
		if labels == nil {
			labels = map[string]string{}
		}
		labels["app"] = site.Name
		object.SetLabels(labels)
		shape()
		return ctrl.SetControllerReference(site, object, r.Scheme())
	})
	// The cache has not seen our own create yet. Its event will bring another run.
	return client.IgnoreAlreadyExists(err)
}

// shapeServer sets our fields and leaves the server's defaults alone, so that a settled Deployment compares equal.
func shapeServer(site *Site, spec *appsv1.DeploymentSpec) {
	spec.Replicas = &site.Spec.Replicas
	spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": site.Name}}
	metav1.SetMetaDataLabel(&spec.Template.ObjectMeta, "app", site.Name)

	pod := &spec.Template.Spec
	if len(pod.Containers) != 1 {
		pod.Containers = make([]corev1.Container, 1)
	}
	web := &pod.Containers[0]
	web.Name = "web"
	web.Image = "nginx:1.27"
	web.Ports = []corev1.ContainerPort{{ContainerPort: 80, Protocol: corev1.ProtocolTCP}}
	web.VolumeMounts = []corev1.VolumeMount{{Name: "html", MountPath: "/usr/share/nginx/html"}}
	pod.Volumes = []corev1.Volume{{Name: "html", VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{
			LocalObjectReference: corev1.LocalObjectReference{Name: site.Name},
			DefaultMode:          new(corev1.ConfigMapVolumeSourceDefaultMode),
		},
	}}}
}

func run() error {
	readYourWrites := flag.Bool("read-your-writes", false, "make cached reads wait for our own writes (experimental)")
	flag.Parse()
	ctrl.SetLogger(zap.New())

	scheme := runtime.NewScheme()
	utilruntime.Must(corev1.AddToScheme(scheme))
	utilruntime.Must(appsv1.AddToScheme(scheme))
	addSiteToScheme(scheme)

	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	config.QPS = -1 // No client-side rate limit.

	manager, err := ctrl.NewManager(config, ctrl.Options{
		Scheme:  scheme,
		Cache:   cache.Options{DefaultTransform: cache.TransformStripManagedFields()},
		Client:  client.Options{Cache: &client.CacheOptions{EnableReadYourWritesConsistency: readYourWrites}},
		Metrics: metricsserver.Options{BindAddress: "127.0.0.1:" + os.Getenv("METRICS_PORT")},
	})
	if err != nil {
		return err
	}

	specChanged := builder.WithPredicates(predicate.Or(
		predicate.GenerationChangedPredicate{}, predicate.LabelChangedPredicate{},
	))
	err = ctrl.NewControllerManagedBy(manager).
		For(&Site{}, specChanged).
		Owns(&corev1.ConfigMap{}).
		Owns(&corev1.Secret{}).
		Owns(&appsv1.Deployment{}, specChanged).
		WithOptions(controller.Options{MaxConcurrentReconciles: 32}).
		Complete(reconcile.AsReconciler(manager.GetClient(), &siteReconciler{manager.GetClient()}))
	if err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
