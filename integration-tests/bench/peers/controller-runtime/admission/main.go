// The benchmark's admission webhooks, written on controller-runtime.
package main

import (
	"context"
	"crypto/tls"
	"log"
	"os"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

type pods struct{}

func (pods) Default(_ context.Context, pod *corev1.Pod) error {
	if pod.Labels == nil {
		pod.Labels = map[string]string{}
	}
	pod.Labels["checked"] = "yes"
	return nil
}

func (pods) ValidateCreate(_ context.Context, pod *corev1.Pod) (admission.Warnings, error) {
	if !pod.Spec.HostNetwork {
		return nil, nil
	}
	problem := field.Forbidden(field.NewPath("spec", "hostNetwork"), "is not allowed")
	return nil, apierrors.NewInvalid(schema.GroupKind{Kind: "Pod"}, pod.Name, field.ErrorList{problem})
}

func (p pods) ValidateUpdate(ctx context.Context, _, pod *corev1.Pod) (admission.Warnings, error) {
	return p.ValidateCreate(ctx, pod)
}

func (pods) ValidateDelete(context.Context, *corev1.Pod) (admission.Warnings, error) { return nil, nil }

func main() {
	ctrl.SetLogger(zap.New())
	port, err := strconv.Atoi(os.Getenv("WEBHOOK_PORT"))
	utilruntime.Must(err)
	scheme := runtime.NewScheme()
	utilruntime.Must(corev1.AddToScheme(scheme))

	server := webhook.NewServer(webhook.Options{
		Host:    "127.0.0.1",
		Port:    port,
		CertDir: os.Getenv("CERTIFICATE_FOLDER"),
		// The API server speaks HTTP/1.1 to a Service, and would use HTTP/2 only here on loopback.
		TLSOpts: []func(*tls.Config){func(config *tls.Config) { config.NextProtos = []string{"http/1.1"} }},
	})
	server.Register("/mutate/mutate.pods.v1", admission.WithDefaulter[*corev1.Pod](scheme, pods{}))
	server.Register("/validate/validate.pods.v1", admission.WithValidator[*corev1.Pod](scheme, pods{}))
	if err := server.Start(ctrl.SetupSignalHandler()); err != nil {
		log.Fatal(err)
	}
}
