import { startCloud } from './cloud-service.ts';

const cloud = await startCloud({ port: Number(process.env['PORT'] ?? 8470) });
cloud.openAccount('example-token');
console.log(`A cloud with the token "example-token" listens at ${cloud.url}`);
