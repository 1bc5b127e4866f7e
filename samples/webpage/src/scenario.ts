import { Operator } from '@steersman/core';
import type { TrialOperatorContext } from '@steersman/testing';
import { WebPageReconciler } from './reconciler.ts';
import { WebPage } from './web-page.ts';

/** What `explore()` puts the operator through: a page is published, changed and exposed, hidden again, and deleted. */
export const scenario = {
  resource: WebPage,
  operator: ({ kubeConfig, namespace }: TrialOperatorContext) =>
    new Operator({ kubeConfig }).register(new WebPageReconciler(), { namespaces: [namespace] }),
  specs: [{ html: 'Hello' }, { html: 'Hello, world', exposed: true }, { html: 'Hello, world' }],
};
