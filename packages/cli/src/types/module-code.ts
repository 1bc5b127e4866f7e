import { CommandError } from '../errors.ts';
import { block, comment, literal } from './code.ts';
import type { Crd } from './crd-schema.ts';
import { ZodWriter } from './zod-code.ts';

type Version = Crd['spec']['versions'][number];

const STANDARD_FIELDS = ['apiVersion', 'kind', 'metadata'];

/** Writes a module that defines each served version of the CRDs. With `own`, they become this operator's own kinds. */
export function moduleOf(crds: readonly Crd[], own: boolean): { code: string; omissions: string[] } {
  const writer = new ZodWriter(own);
  const taken = new Set(['ResourceOf']);
  const definitions = distinct(crds).flatMap(({ spec }) => {
    if (own && /(^|\.)(k8s|kubernetes)\.io$/.test(spec.group))
      throw new CommandError(
        `The group ${spec.group} is reserved for Kubernetes, so it cannot be yours. Leave out --own.`,
      );
    const served = spec.versions.filter((version) => version.served || (own && version.storage));
    const main = served.find(({ storage }) => storage) ?? served[0];
    return served.map((version) => {
      const wanted = pascalCase(spec.names.kind) + (version === main ? '' : pascalCase(version.name));
      const name = taken.has(wanted) ? wanted + pascalCase(spec.group) : wanted;
      taken.add(name);
      const options = block([...namesOf(spec, version, own), ...schemasOf(spec, version, own, writer)]);
      return (
        `${comment(version.schema.openAPIV3Schema.description)}export const ${name} = defineResource(${options});\n` +
        `export type ${name} = ResourceOf<typeof ${name}>;\n`
      );
    });
  });
  const usesZod = definitions.some((code) => /^ {2}(spec|status): /m.test(code));
  const imports =
    `import { defineResource, ${writer.usesKube ? 'kube, ' : ''}type ResourceOf } from "@steersman/core";\n` +
    (usesZod ? 'import * as z from "zod";\n' : '');
  return { code: [imports, ...definitions].join('\n'), omissions: writer.omissions };
}

function distinct(crds: readonly Crd[]): Crd[] {
  const byName = new Map<string, Crd>();
  for (const crd of crds) {
    const name = `${crd.spec.names.plural}.${crd.spec.group}`;
    if (JSON.stringify((byName.get(name) ?? crd).spec) !== JSON.stringify(crd.spec))
      throw new CommandError(`${name} is defined twice, in different ways. Keep one of them.`);
    byName.set(name, crd);
  }
  return [...byName.values()];
}

function pascalCase(text: string): string {
  return text.replace(/(?:^|[-.]+)(.?)/g, (_, first: string) => first.toUpperCase());
}

function namesOf({ group, names, scope, versions }: Crd['spec'], version: Version, own: boolean): string[] {
  const { kind, plural, singular, shortNames, categories } = names;
  const root = version.schema.openAPIV3Schema;
  const ofDefinition = {
    singular,
    shortNames,
    categories,
    description: root.description,
    storage: versions.length > 1 && version.storage ? true : undefined,
    printerColumns: version.additionalPrinterColumns,
    scale: version.subresources?.scale,
    selectableFields: version.selectableFields?.map(({ jsonPath }) => jsonPath),
    rules: root['x-kubernetes-validations'],
  };
  const options = {
    group,
    version: version.name,
    kind,
    plural,
    scope,
    ...(own ? ofDefinition : { foreign: true }),
  };
  return Object.entries(options).flatMap(([option, value]) =>
    value === undefined ? [] : `${option}: ${literal(value)}`,
  );
}

function schemasOf({ names }: Crd['spec'], version: Version, own: boolean, writer: ZodWriter): string[] {
  const root = version.schema.openAPIV3Schema;
  const path = `${names.kind} ${version.name}`;
  const fields = Object.entries(root.properties ?? {}).filter(([name]) => !STANDARD_FIELDS.includes(name));
  const typed = fields.filter(([name, { type }]) => ['spec', 'status'].includes(name) && type === 'object');
  const others = fields.filter((field) => !typed.includes(field)).map(([name]) => `"${name}"`);
  if (root['x-kubernetes-preserve-unknown-fields']) others.push('any unknown field');
  if (own && others.length > 0) {
    throw new CommandError(
      `${path} keeps ${others.join(', ')} beside the objects "spec" and "status". A CRD generated from this code ` +
        'would drop that data. Leave out --own, and keep installing the existing CRD.',
    );
  }
  writer.omissions.push(...others.map((name) => `${path}: ${name} at the top`));
  if (own && root.properties?.metadata?.properties) writer.omissions.push(`${path}: its limits on metadata`);
  return typed.map(([name, node]) => {
    // The server stores an object without a spec unless the CRD requires one or gives a default.
    const isOptional = name === 'spec' && !root.required?.includes(name) && node.default == null;
    const schema = writer.root(node, `${path} ${name}`) + (isOptional ? '.optional()' : '');
    return `${comment(node.description)}${name}: ${schema}`;
  });
}
