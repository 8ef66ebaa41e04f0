/** Starts the throwaway server of the store that a test project is named after. */
export default async function startStore(project) {
  const { startServer } = await import(`../stores/${project.name}/server.ts`);
  const server = await startServer();
  project.provide('storeUrl', server.url);
  return () => server.stop();
}
