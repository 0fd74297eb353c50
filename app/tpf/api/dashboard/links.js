// The addresses of the pages.

import { query } from "./api.js";

export const executionLink = (id) => `#/executions/${encodeURIComponent(id)}`;
export const listLink = (filter) => `#/executions${query(filter)}`;
export const pipelineLink = (pipeline, span) => `#/pipelines${query({ pipeline, span })}`;
export const inboxLink = (pipeline, step) => `#/inbox${query({ pipeline, step })}`;
