import { expect, test } from '@jest/globals';
import {
  defineResource,
  InformerEventSource,
  Mappers,
  Operator,
  type Context,
  type EventSource,
  type Reconciler,
  type ResourceOf,
} from '@steersman/core';
import { ConfigMap, Secret } from '@steersman/core/kinds';
import { z } from 'zod';

// The compiler checks this file: a wrong type, or an expected error that is missing, fails the type check.

const names = { group: 'example.com', version: 'v1' } as const;
const App = defineResource({ ...names, kind: 'App', spec: z.object({ settings: z.string() }) });
type App = ResourceOf<typeof App>;

test("a plain reconciler's sources know the primary's type", () => {
  const operator = new Operator().register(
    {
      prepareEventSources: ({ primaryCache }) => [
        new InformerEventSource(ConfigMap, { primaryToSecondaryMapper: (app) => app.spec.settings }),
        // @ts-expect-error an App has no such field
        new InformerEventSource(Secret, { primaryToSecondaryMapper: (app) => app.spec.password }),
        new InformerEventSource(Secret, { secondaryToPrimaryMapper: Mappers.fromLabel('app') }),
        new InformerEventSource(Secret, {
          secondaryToPrimaryMapper: (secret) =>
            primaryCache.list().filter((app) => app.spec.settings === secret.type),
        }),
        new InformerEventSource(Secret),
      ],
      reconcile() {},
    },
    { resource: App },
  );
  expect(operator.getRegisteredControllers()).toHaveLength(1);
});

test('in a class, the return type or the mapper names it', () => {
  class AppReconciler implements Reconciler<App> {
    readonly settings = new InformerEventSource(ConfigMap, {
      primaryToSecondaryMapper: (app: App) => app.spec.settings,
      indexers: { tier: (map) => map.data?.['tier'] },
    });
    readonly owned = new InformerEventSource(Secret, { secondaryToPrimaryMapper: Mappers.fromLabel('app') });

    prepareEventSources(): EventSource<App>[] {
      return [
        this.settings,
        this.owned,
        new InformerEventSource(Secret, { primaryToSecondaryMapper: (app) => app.spec.settings }),
      ];
    }

    reconcile(_: App, context: Context<App>) {
      context.getSecondaryResource(this.settings) satisfies ConfigMap | undefined;
      context.getSecondaryResources(this.owned) satisfies Secret[];
      // @ts-expect-error it holds ConfigMaps
      context.getSecondaryResource(this.settings) satisfies Secret | undefined;
      this.settings.byIndex('tier', 'gold') satisfies ConfigMap[];
      // @ts-expect-error it has no such index
      this.settings.byIndex('colour', 'gold');
    }
  }
  expect(() => new Operator().register(new AppReconciler(), { resource: App })).not.toThrow();
});

test('a source for another kind of primary does not fit', () => {
  const source = new InformerEventSource(ConfigMap, {
    primaryToSecondaryMapper: (secret: Secret) => secret.type,
  });
  // @ts-expect-error its mapper takes a Secret
  const reconciler: Reconciler<App> = { prepareEventSources: () => [source], reconcile() {} };
  expect(reconciler).toHaveProperty('reconcile');
});
