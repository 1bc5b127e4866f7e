package main

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// App names a Secret, and counts the Pods that carry its name in the label "app".
type App struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   AppSpec    `json:"spec"`
	Status *AppStatus `json:"status,omitempty"`
}

// AppSpec is what the user asks for.
type AppSpec struct {
	Secret string `json:"secret"`
}

// AppStatus is what the operator has found.
type AppStatus struct {
	ReadyPods  int `json:"readyPods"`
	SecretSize int `json:"secretSize"`
}

// AppList is a list of Apps.
type AppList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []App `json:"items"`
}

// DeepCopy returns a copy that shares nothing with the App.
func (in *App) DeepCopy() *App {
	out := *in
	in.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	if in.Status != nil {
		out.Status = new(*in.Status)
	}
	return &out
}

// DeepCopyObject implements runtime.Object.
func (in *App) DeepCopyObject() runtime.Object { return in.DeepCopy() }

// DeepCopyObject implements runtime.Object.
func (in *AppList) DeepCopyObject() runtime.Object {
	out := &AppList{TypeMeta: in.TypeMeta, Items: make([]App, len(in.Items))}
	in.ListMeta.DeepCopyInto(&out.ListMeta)
	for i := range in.Items {
		out.Items[i] = *in.Items[i].DeepCopy()
	}
	return out
}

func addAppToScheme(scheme *runtime.Scheme) {
	version := schema.GroupVersion{Group: "bench.example.com", Version: "v1"}
	scheme.AddKnownTypes(version, &App{}, &AppList{})
	metav1.AddToGroupVersion(scheme, version)
}
