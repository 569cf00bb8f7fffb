"""Holds Hansa's declarations of PJRT's C API to the header that comes with the CPU plugin."""

import importlib.util
import os
import pathlib
import re
import subprocess

SOURCES = pathlib.Path(__file__).parents[2] / "src"

# Each of our structs, the function that takes it, and our fields with theirs where those differ.
FUNCTIONS = {
    "FaultDestroy": "Error_Destroy fault=error",
    "FaultMessage": "Error_Message fault=error message.data=message message.size=message_size",
    "FaultCode": "Error_GetCode fault=error code",
    "PluginInitialize": "Plugin_Initialize",
    "PluginAttributes": "Plugin_Attributes attributes.data=attributes"
    " attributes.size=num_attributes",
    "EventDestroy": "Event_Destroy event",
    "EventAwait": "Event_Await event",
    "ClientCreate": "Client_Create options.data=create_options options.size=num_options client",
    "PlatformName": "Client_PlatformName client name.data=platform_name"
    " name.size=platform_name_size",
    "PlatformVersion": "Client_PlatformVersion client version.data=platform_version"
    " version.size=platform_version_size",
    "ClientDevices": "Client_AddressableDevices client devices.data=addressable_devices"
    " devices.size=num_addressable_devices",
    "Compile": "Client_Compile client program options.data=compile_options"
    " options.size=compile_options_size executable",
    "BufferFromHost": "Client_BufferFromHostBuffer client data type dims.data=dims"
    " dims.size=num_dims semantics=host_buffer_semantics device done=done_with_host_buffer buffer",
    "DescriptionId": "DeviceDescription_Id description=device_description id",
    "DescriptionKind": "DeviceDescription_Kind description=device_description"
    " kind.data=device_kind kind.size=device_kind_size",
    "DeviceDescription": "Device_GetDescription device description=device_description",
    "DeviceHardwareId": "Device_LocalHardwareId device id=local_hardware_id",
    "DeviceMemory": "Device_MemoryStats device limit.value=bytes_limit"
    " limit.is_set=bytes_limit_is_set",
    "ExecutableDestroy": "Executable_Destroy executable",
    "ExecutableOutputs": "Executable_NumOutputs executable count=num_outputs",
    "Serialize": "Executable_Serialize executable bytes.data=serialized_bytes"
    " bytes.size=serialized_bytes_size holder=serialized_executable"
    " free_holder=serialized_executable_deleter",
    "LoadedDestroy": "LoadedExecutable_Destroy loaded=executable",
    "LoadedProgram": "LoadedExecutable_GetExecutable loaded=loaded_executable executable",
    "Execute": "LoadedExecutable_Execute loaded=executable options arguments=argument_lists"
    " devices=num_devices argument_count=num_args results=output_lists"
    " done=device_complete_events device=execute_device",
    "Deserialize": "Executable_DeserializeAndLoad client bytes.data=serialized_executable"
    " bytes.size=serialized_executable_size loaded=loaded_executable",
    "BufferDestroy": "Buffer_Destroy buffer",
    "BufferType": "Buffer_ElementType buffer type",
    "BufferDims": "Buffer_Dimensions buffer dims.data=dims dims.size=num_dims",
    "BufferToHost": "Buffer_ToHostBuffer buffer=src layout=host_layout data=dst bytes=dst_size"
    " done=event",
    "BufferReady": "Buffer_ReadyEvent buffer ready=event",
}
SIZED = {
    "Program": "Program code.data=code code.size=code_size format.data=format"
    " format.size=format_size",
    "Layout": "Buffer_MemoryLayout tiled.struct_size minor_to_major.data=tiled.minor_to_major"
    " minor_to_major.size=tiled.minor_to_major_size tile_ranks.size=tiled.num_tiles type",
    "ExecuteOptions": "ExecuteOptions not_donated.data=non_donatable_input_indices"
    " not_donated.size=num_non_donatable_input_indices",
}
WHOLE = {
    "NamedValue": "NamedValue name.data=name name.size=name_size type integer=int64_value"
    " real=float_value flag=bool_value size=value_size",
    "Extension": "Extension_Base type next",
    "Api": "Api header.struct_size=struct_size header.extensions=extension_start"
    " major=pjrt_api_version.major_version minor=pjrt_api_version.minor_version",
}
ELEMENT_TYPES = "Pred S8 S16 S32 S64 U8 U16 U32 U64 F16 F32 F64 BF16 C64 C128"
CONSTANTS = {
    "kResourceExhausted": "Error_Code_RESOURCE_EXHAUSTED",
    "kImmutableUntilTransferCompletes": "HostBufferSemantics_kImmutableUntilTransferCompletes",
    "Extension::kGpuCustomCall": "Extension_Type_Gpu_Custom_Call",
    "Layout{}.type": "Buffer_MemoryLayout_Type_Tiled",
    **{
        f"NamedValue::k{name}": f"NamedValue_k{name}"
        for name in ["String", "Int64", "Int64List", "Float", "Bool"]
    },
    **{f"ElementType::k{name}": f"Buffer_Type_{name.upper()}" for name in ELEMENT_TYPES.split()},
}


def fields_agree(ours, theirs, fields):
    for field in fields:
        own, _, other = field.partition("=")
        yield f"offsetof({ours}, {own}) == offsetof({theirs}, {other or own})"
        yield f"sizeof((({ours}*)0)->{own}) == sizeof((({theirs}*)0)->{other or own})"


def claims():
    for name, entry in (FUNCTIONS | SIZED).items():
        other, *fields = entry.split()
        theirs = f"PJRT_{other}_Args" if name in FUNCTIONS else f"PJRT_{other}"
        yield from fields_agree(f"Sized<{name}>", theirs, fields)
        yield f"offsetof(Sized<{name}>, later_fields) == sizeof({theirs})"
        if name in FUNCTIONS:
            slot = f"offsetof(Api, functions) + sizeof(void*) * {name}::kSlot"
            yield f"{slot} == offsetof(PJRT_Api, PJRT_{other})"
    for name, entry in WHOLE.items():
        other, *fields = entry.split()
        yield from fields_agree(name, f"PJRT_{other}", fields)
    yield "sizeof(NamedValue) == PJRT_NamedValue_STRUCT_SIZE"
    for ours, theirs in CONSTANTS.items():
        yield f"int({ours}) == int(PJRT_{theirs})"


def test_every_function_is_listed():
    header = (SOURCES / "hansa/backends/xla/pjrt/c_api.h").read_text()
    assert set(re.findall(r"struct (\w+) {\s+static constexpr int kSlot", header)) == set(FUNCTIONS)


def test_the_declarations_agree_with_the_header():
    (package,) = importlib.util.find_spec("xla_plugins.xla_cpu_pjrt").submodule_search_locations
    lines = [
        '#include "hansa/backends/xla/pjrt/c_api.h"',
        '#include "pjrt_c_api.h"',
        "using namespace hansa::xla::pjrt;",
        *(f'static_assert({claim}, "{claim}");' for claim in claims()),
    ]
    flags = ["-std=c++20", "-fsyntax-only", "-w", "-xc++", f"-I{SOURCES}", f"-I{package}/include"]
    done = subprocess.run(
        [os.environ.get("CXX", "c++"), *flags, "-"],
        input="\n".join(lines),
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
