"""Feast's local compute engine, with one change: the online store is handed columns.

Feast's own engine makes a message of every value first, which takes longer than all else.
"""

from __future__ import annotations

from typing import Any

from feast.infra.common.materialization_job import MaterializationJobStatus, MaterializationTask
from feast.infra.compute_engines.local.compute import LocalComputeEngine
from feast.infra.compute_engines.local.feature_builder import LocalFeatureBuilder
from feast.infra.compute_engines.local.job import LocalMaterializationJob
from feast.infra.compute_engines.local.nodes import LocalOutputNode
from feast.infra.registry.base_registry import BaseRegistry
from feast.repo_config import FeastConfigBaseModel

from pennon.feast._online import rows
from pennon.feast._online.store import PennonOnlineStore


class PennonComputeEngineConfig(FeastConfigBaseModel):
    """The local engine's settings."""

    type: str = "pennon.feast.PennonComputeEngine"
    backend: str | None = None


class _Output(LocalOutputNode):
    def execute(self, context: Any) -> Any:
        view, store = self.feature_view, context.online_store
        if view.offline or not (view.online and isinstance(store, PennonOnlineStore)):
            return super().execute(context)
        output = context.node_outputs[self.name] = self.get_single_table(context)
        if len(output.data):
            store.write(context.repo_config, view, [rows.from_arrow(view, output.data)])
        return output


class _Builder(LocalFeatureBuilder):
    def build_output_nodes(self, view: Any, input_node: Any) -> Any:
        root: Any = self.dag_root.view
        self.nodes.append(node := _Output("output", root, inputs=[input_node]))
        return node


class PennonComputeEngine(LocalComputeEngine):
    """Materializes into `PennonOnlineStore` in bulk, and into others as the local engine does."""

    def _materialize_one(
        self, registry: BaseRegistry, task: MaterializationTask, **options: Any
    ) -> LocalMaterializationJob:
        name = f"{task.feature_view.name}-{task.start_time}-{task.end_time}"
        context = self.get_execution_context(registry, task)
        try:
            _Builder(registry, task, backend=self._get_backend(context)).build().execute(context)
        except Exception as error:  # Feast takes it from the job, and raises it.
            return LocalMaterializationJob(name, MaterializationJobStatus.ERROR, error)
        return LocalMaterializationJob(name, MaterializationJobStatus.SUCCEEDED)
