import type { V1JSONSchemaProps, V1ObjectMeta } from '@kubernetes/client-node';
import type { KubernetesObject, ObjectMeta } from './object.ts';

/** The fields that client-node's generator renames, and their names on the wire. */
interface WireNames {
  _continue: 'continue';
  _default: 'default';
  _enum: 'enum';
  _from: 'from';
  _int: 'int';
  x_kubernetes_embedded_resource: 'x-kubernetes-embedded-resource';
  x_kubernetes_int_or_string: 'x-kubernetes-int-or-string';
  x_kubernetes_list_map_keys: 'x-kubernetes-list-map-keys';
  x_kubernetes_list_type: 'x-kubernetes-list-type';
  x_kubernetes_map_type: 'x-kubernetes-map-type';
  x_kubernetes_preserve_unknown_fields: 'x-kubernetes-preserve-unknown-fields';
  x_kubernetes_validations: 'x-kubernetes-validations';
}

/** `ref` and `schema` are true names in every model but this one. */
type WireName<Model, K> = K extends keyof WireNames
  ? WireNames[K]
  : K extends 'ref' | 'schema'
    ? keyof V1JSONSchemaProps extends keyof Model
      ? `$${K}`
      : K
    : K;

type WireValue<V> = V extends string | number | boolean | undefined
  ? V
  : V extends Date
    ? string
    : V extends (infer Item)[]
      ? WireField<Item>[]
      : string extends keyof V
        ? { [key: string]: WireField<V[keyof V]> }
        : keyof V1ObjectMeta extends keyof V
          ? Partial<ObjectMeta>
          : Wire<V>;

/** The models use `any` for free-form JSON. */
type WireField<V> = 0 extends 1 & V ? unknown : WireValue<V>;

/** A model of client-node as the JSON that the server sends: times are text, and fields have their true names. */
export type Wire<Model> = { [K in keyof Model as WireName<Model, K>]: WireField<Model[K]> };

/** An object of a built-in kind. The literal names keep kinds of one shape apart. */
export type BuiltIn<Model, ApiVersion extends string, Kind extends string> = {
  apiVersion: ApiVersion;
  kind: Kind;
  metadata: ObjectMeta;
} & Omit<Wire<Model>, keyof KubernetesObject>;
