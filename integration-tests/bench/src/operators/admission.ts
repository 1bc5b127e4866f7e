import { Operator } from '@steersman/core';
import { Pod } from '@steersman/core/kinds';
import { Webhooks } from '@steersman/webhooks';

const webhooks = new Webhooks({
  host: '127.0.0.1',
  port: Number(process.env.WEBHOOK_PORT),
  certificate: { folder: process.env.CERTIFICATE_FOLDER, injectCaBundle: false },
})
  .mutate(Pod, {
    handler({ metadata }) {
      metadata.labels = { ...metadata.labels, checked: 'yes' };
    },
  })
  .validate(Pod, {
    handler(pod, { deny }) {
      if (pod.spec?.hostNetwork) deny('is not allowed', 'spec.hostNetwork');
    },
  });

await new Operator().use(webhooks).run();
