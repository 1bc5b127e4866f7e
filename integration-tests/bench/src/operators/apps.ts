import { InformerEventSource, Mappers, Operator, UpdateControl } from '@steersman/core';
import { Pod, Secret } from '@steersman/core/kinds';
import { App } from '../apps/app.ts';

const isReady = (pod: Pod): boolean =>
  pod.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') ?? false;

await new Operator()
  .register(
    {
      prepareEventSources: (_context) => [
        new InformerEventSource(Pod, { secondaryToPrimaryMapper: Mappers.fromLabel('app') }),
        new InformerEventSource(Secret, { primaryToSecondaryMapper: (app) => app.spec.secret }),
      ],
      reconcile(app, context) {
        app.status = {
          readyPods: context.getSecondaryResources(Pod).filter(isReady).length,
          secretSize: Buffer.byteLength(context.getSecondaryResource(Secret)?.data?.['blob'] ?? '', 'base64'),
        };
        return UpdateControl.patchStatus(app);
      },
    },
    { resource: App },
  )
  .run();
