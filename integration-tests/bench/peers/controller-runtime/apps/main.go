// The benchmark's App operator, written on controller-runtime.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	byApp    = "app"
	bySecret = "secret"
)

type appReconciler struct{ client.Client }

func (r *appReconciler) Reconcile(ctx context.Context, app *App) (ctrl.Result, error) {
	var pods corev1.PodList
	if err := r.List(ctx, &pods, client.InNamespace(app.Namespace), client.MatchingFields{byApp: app.Name}); err != nil {
		return ctrl.Result{}, err
	}
	var secret corev1.Secret
	key := client.ObjectKey{Namespace: app.Namespace, Name: app.Spec.Secret}
	if err := r.Get(ctx, key, &secret); client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, err
	}

	status := AppStatus{SecretSize: len(secret.Data["blob"])}
	for _, pod := range pods.Items {
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
				status.ReadyPods++
			}
		}
	}
	if app.Status != nil && *app.Status == status {
		return ctrl.Result{}, nil
	}
	patch := client.MergeFrom(app.DeepCopy())
	app.Status = &status
	return ctrl.Result{}, r.Status().Patch(ctx, app, patch)
}

func appOfPod(_ context.Context, pod client.Object) []ctrl.Request {
	return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: pod.GetNamespace(), Name: pod.GetLabels()["app"]}}}
}

func (r *appReconciler) appsOfSecret(ctx context.Context, secret client.Object) (requests []ctrl.Request) {
	var apps AppList
	if err := r.List(ctx, &apps, client.InNamespace(secret.GetNamespace()), client.MatchingFields{bySecret: secret.GetName()}); err != nil {
		ctrl.Log.Error(err, "Cannot list the Apps")
	}
	for i := range apps.Items {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&apps.Items[i])})
	}
	return requests
}

func run() error {
	tuned := flag.Bool("tuned", false, "strip managedFields, watch only the metadata of Secrets, and read Secrets live")
	flag.Parse()
	ctrl.SetLogger(zap.New())
	ctx := ctrl.SetupSignalHandler()

	scheme := runtime.NewScheme()
	utilruntime.Must(corev1.AddToScheme(scheme))
	addAppToScheme(scheme)

	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	config.QPS = -1 // No client-side rate limit.

	options := ctrl.Options{
		Scheme:  scheme,
		Metrics: metricsserver.Options{BindAddress: "127.0.0.1:" + os.Getenv("METRICS_PORT")},
	}
	var secretOptions []builder.WatchesOption
	if *tuned {
		options.Cache.DefaultTransform = cache.TransformStripManagedFields()
		options.Client.Cache = &client.CacheOptions{DisableFor: []client.Object{&corev1.Secret{}}}
		secretOptions = append(secretOptions, builder.OnlyMetadata)
	}
	manager, err := ctrl.NewManager(config, options)
	if err != nil {
		return err
	}

	reconciler := &appReconciler{manager.GetClient()}
	indexer := manager.GetFieldIndexer()
	err = errors.Join(
		indexer.IndexField(ctx, &corev1.Pod{}, byApp, func(pod client.Object) []string {
			return []string{pod.GetLabels()["app"]}
		}),
		indexer.IndexField(ctx, &App{}, bySecret, func(app client.Object) []string {
			return []string{app.(*App).Spec.Secret}
		}),
		// An App also runs after its own status write. A run that compared with a stale App is then made good.
		ctrl.NewControllerManagedBy(manager).
			For(&App{}, builder.WithPredicates(predicate.ResourceVersionChangedPredicate{})).
			Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(appOfPod)).
			Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(reconciler.appsOfSecret), secretOptions...).
			WithOptions(controller.Options{MaxConcurrentReconciles: 32}).
			Complete(reconcile.AsReconciler(manager.GetClient(), reconciler)),
	)
	if err != nil {
		return err
	}
	return manager.Start(ctx)
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
