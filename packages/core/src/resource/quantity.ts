/** The number that a Kubernetes quantity such as `10Gi` or `1e9` stands for, or NaN. */
export function parseQuantity(quantity: unknown): number {
  const [, number, prefix = '', binary] = /^(.+?)(?:([mkKMGTPE])(i?))?$/.exec(String(quantity)) ?? [];
  const power = prefix === 'm' ? -1 : prefix ? 'KMGTPE'.indexOf(prefix.toUpperCase()) + 1 : 0;
  return Number(number) * (binary ? 1024 : 1000) ** power;
}
