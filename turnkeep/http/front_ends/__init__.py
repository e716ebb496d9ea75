"""The protocols of front-end libraries, as views of the client: the Vercel AI SDK's, and AG-UI."""
