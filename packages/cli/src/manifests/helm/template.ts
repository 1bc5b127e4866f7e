// A template is written as Kubernetes objects, with placeholders where Helm is to act. The objects become YAML, and
// only then do the placeholders become actions, so nothing else in them is ever evaluated.
import { toYaml } from '../../yaml-output.ts';

/** A placeholder for the Helm release's namespace. It may stand inside other text. */
export const RELEASE_NAMESPACE = 'steersman-release-namespace';

/** The content of a template file: objects, and the actions between them. */
export type Documents = readonly (object | string)[];

const placeholder = (sort: string, code: string): string =>
  `steersman-helm-${sort}-${Buffer.from(code).toString('hex')}`;
const codeIn = (hex: string): string => Buffer.from(hex, 'hex').toString();

/** Stands for the result of a Go template's pipeline, which is written as JSON. */
export function value(pipeline: string): string {
  return placeholder('value', pipeline);
}

/** Like {@link value}, but the field is left out if the result is empty. Even `affinity: {}` would restart the pods. */
export function optional(pipeline: string): string {
  return placeholder('optional', pipeline);
}

/** An action on a line of its own, among the items of a list or the documents of a file. */
export function action(code: string): string {
  return placeholder('action', code);
}

/** List items or documents that exist only if the condition holds. A condition of `true` needs no action. */
export function when<T>(condition: string | true, items: readonly T[]): (T | string)[] {
  return condition === true ? [...items] : [action(`if ${condition}`), ...items, action('end')];
}

/** List items or documents that are repeated by a `range`. */
export function range<T>(pipeline: string, items: readonly T[]): (T | string)[] {
  return [action(`range ${pipeline}`), ...items, action('end')];
}

/** A pipeline that gives this JSON value. */
export function literal(json: unknown): string {
  if (Array.isArray(json)) return `(${['list', ...json.map(literal)].join(' ')})`;
  if (typeof json !== 'object' || json === null) return JSON.stringify(json);
  return `(${['dict', ...Object.entries(json).flat().map(literal)].join(' ')})`;
}

/** The helper through which values are written. Helpers are shared by all subcharts, so it has the chart's name. */
export function helpersOf(chart: string): string {
  return `{{/* Writes a value as JSON. It also escapes the characters that YAML refuses, or takes for line breaks. */}}
{{- define "${chart}.json" }}
  {{- $json := toJson . }}
  {{- range concat (untilStep 127 160 1) (list 65279 65534 65535) }}
    {{- $json = replace (printf "%c" .) (printf "\\\\u%04x" .) $json }}
  {{- end }}
  {{- $json }}
{{- end }}
`;
}

/** The text of a template file of the chart of this name. */
export function toTemplate(documents: Documents, chart: string): string {
  const first = documents.findIndex((document) => typeof document !== 'string');
  const asJson = (pipeline: string): string => `{{ ${pipeline} | include "${chart}.json" }}`;
  return (
    documents
      .map((document, index) =>
        typeof document === 'string' ? `${document}\n` : (index > first ? '---\n' : '') + toYaml(document),
      )
      .join('')
      // Braces in the user's text, such as a description, are escaped so that Helm does not evaluate them.
      .replace(/\{\{+/g, (braces) => `{{ "${braces}" }}`)
      // Where the namespace is a whole value, it is quoted, since YAML would read a name such as 2024 as a number.
      .replace(new RegExp(`(?<=[:-] )${RELEASE_NAMESPACE}$`, 'gm'), () => '{{ quote $.Release.Namespace }}')
      .replaceAll(RELEASE_NAMESPACE, () => '{{ $.Release.Namespace }}')
      .replace(/(?:- )?steersman-helm-action-(\w+)$/gm, (_, hex: string) => `{{- ${codeIn(hex)} }}`)
      .replace(/steersman-helm-value-(\w+)$/gm, (_, hex: string) => asJson(codeIn(hex)))
      .replace(
        /^( *)(\w+): steersman-helm-optional-(\w+)$/gm,
        (_, indent: string, key: string, hex: string) =>
          [`{{- with ${codeIn(hex)} }}`, `${key}: ${asJson('.')}`, '{{- end }}']
            .map((line) => indent + line)
            .join('\n'),
      )
  );
}
