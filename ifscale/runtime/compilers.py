"""Spares Numba the work that kernels without its runtime do not need. It halves their compiling."""

from types import SimpleNamespace
from typing import Any, TypeVar

from llvmlite import binding
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.datamodel.models import TupleModel
from numba.extending import register_model, typeof_impl

T = TypeVar("T", bound=type)


class _Bundle(types.NamedTuple):
    """A named tuple that calls pass as one value. Numba would spell out each array's fields."""


class _BundleModel(TupleModel):
    def get_argument_type(self) -> Any:
        return self.get_value_type()  # type: ignore[no-untyped-call]

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    def from_argument(self, builder: Any, value: Any) -> Any:
        return value


register_model(_Bundle)(_BundleModel)


def bundle(named_tuple: T) -> T:
    """Mark a named tuple of arrays that kernels hand on to their helpers."""

    def type_of(value: Any, context: Any) -> Any:
        return _Bundle([typeof_impl(one, context) for one in value], named_tuple)  # type: ignore[no-untyped-call]

    typeof_impl.register(named_tuple)(type_of)
    return named_tuple


class _KernelLibrary(JITCodeLibrary):
    """Optimised once. Numba would do it twice, to prune reference counts in between."""

    def _optimize_final_module(self) -> None:
        library: Any = self
        options = binding.create_pipeline_tuning_options(speed_level=3)
        # Most loops here are short. Unrolled, they take longer to compile and spill registers.
        options.loop_unrolling = options.loop_interleaving = options.slp_vectorization = False
        options.loop_vectorization = not self.name.startswith("_search")
        builder = binding.create_pass_builder(library._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _HelperLibrary(JITCodeLibrary):
    """Only ever linked into kernels, so it needs no machine code of its own."""

    def _optimize_final_module(self) -> None:
        """The kernel's turn comes later."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda *_: None)


class KernelCompiler(Compiler):
    library_class: type = _KernelLibrary

    def define_pipelines(self) -> Any:
        state: Any = self.state
        state.library = self.library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().define_pipelines()  # type: ignore[no-untyped-call]


class HelperCompiler(KernelCompiler):
    library_class = _HelperLibrary
