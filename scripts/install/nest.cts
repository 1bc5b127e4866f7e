// The operator of `steersman init` inside a CommonJS NestJS application, with an injected service.
import { Injectable, Module, type OnApplicationBootstrap, type OnModuleDestroy } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  conditionsSchema,
  ControllerConfiguration,
  defineResource,
  Operator,
  type Context,
  type Reconciler,
  type ResourceOf,
  KubernetesDependentResource,
} from '@steersman/core';
import { ConfigMap } from '@steersman/core/kinds';
import * as z from 'zod';

const Greeting = defineResource({
  group: 'example.com',
  version: 'v1',
  kind: 'Greeting',
  spec: z.object({ message: z.string() }),
  status: z.object({ conditions: conditionsSchema }),
});
type Greeting = ResourceOf<typeof Greeting>;

@Injectable()
class Messages {
  dataOf({ spec }: Greeting) {
    return { message: spec.message };
  }
}

@Injectable()
@ControllerConfiguration({ resource: Greeting })
class GreetingReconciler implements Reconciler<Greeting> {
  readonly #configMap;

  constructor(messages: Messages) {
    this.#configMap = new KubernetesDependentResource(ConfigMap, {
      desired: (greeting: Greeting) => ({ data: messages.dataOf(greeting) }),
    });
  }

  prepareEventSources() {
    return [this.#configMap];
  }

  async reconcile(greeting: Greeting, context: Context<Greeting>) {
    await this.#configMap.reconcile(greeting, context);
  }
}

@Module({ providers: [Messages, GreetingReconciler] })
class AppModule implements OnApplicationBootstrap, OnModuleDestroy {
  readonly #operator = new Operator();

  constructor(reconciler: GreetingReconciler) {
    this.#operator.register(reconciler);
  }

  onApplicationBootstrap() {
    return this.#operator.start();
  }

  onModuleDestroy() {
    return this.#operator.stop();
  }
}

void NestFactory.createApplicationContext(AppModule, { logger: ['error'] }).then((app) =>
  app.enableShutdownHooks(),
);
