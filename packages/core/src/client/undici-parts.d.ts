// undici's main module loads its fetch, WebSocket, caches and mocks, which costs every start 50 ms and 6 MB.

declare module 'undici/lib/dispatcher/pool.js' {
  export { Pool as default } from 'undici';
}

declare module 'undici/lib/dispatcher/proxy-agent.js' {
  export { ProxyAgent as default } from 'undici';
}
