"""Loading MATLAB's level 5 `.mat` files with SciPy, after validating their structure.

SciPy's compiled reader trusts the type codes, sizes and nesting in a file, so a damaged file can
crash the process. The validator visits the same elements in the same order.
"""

import io
import math
import struct
import zlib
from typing import Any

HEADER_BYTES = 128
TAG_BYTES = 8  # also the alignment of elements
SMALL_ELEMENT_BYTES = 4  # data of up to this size may share the 8 bytes of its tag
MAX_DECOMPRESSED_BYTES = 2**30
MAX_NESTING_DEPTH = 100
MAX_DIMENSION_COUNT = 32  # SciPy's limit
HDF5_MAJOR_VERSION = 2

# The type codes of elements.
DATA_TYPES = frozenset({1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18})  # numbers and text
MATRIX_TYPE = 14
COMPRESSED_TYPE = 15

# The class codes of matrices.
CELL_CLASS, STRUCT_CLASS, OBJECT_CLASS, CHAR_CLASS, SPARSE_CLASS = range(1, 6)
NUMERIC_CLASSES = range(6, 16)
FUNCTION_CLASS, OPAQUE_CLASS = 16, 17
CLASS_MASK = 0xFF
COMPLEX_FLAG = 0x800


def load_mat_variables(content: bytes) -> dict[str, Any]:
    """Return the variables of a `.mat` file, without axes of length 1. Raises ValueError.

    Variables that hold a sparse matrix are omitted, because SciPy trusts its indices too.
    """
    import scipy.io

    try:
        major_version, _ = scipy.io.matlab.matfile_version(io.BytesIO(content))
        if major_version != HDF5_MAJOR_VERSION:
            return scipy.io.loadmat(io.BytesIO(_decompress_and_validate(content)), squeeze_me=True)
    except Exception as error:  # SciPy, struct and zlib raise errors of many types
        raise ValueError(f"it is not a valid MATLAB file ({error})") from None
    raise ValueError("it is in MATLAB's 7.3 format: save it again with -v7")


def _decompress_and_validate(content: bytes) -> bytes:
    """Return the equivalent uncompressed file."""
    header = content[:HEADER_BYTES]
    if not header.endswith((b"IM", b"MI")):
        raise ValueError(f"its header ends with {header[-2:]!r}, not the byte order mark IM or MI")
    byte_order = "<" if header.endswith(b"IM") else ">"
    reader = _ElementReader(content[HEADER_BYTES:], byte_order)
    parts, remaining_bytes = [header], MAX_DECOMPRESSED_BYTES
    while reader.offset < len(reader.content):
        data_type, byte_count = reader.read_tag()
        body = reader.read_bytes(byte_count)
        if data_type == COMPRESSED_TYPE:
            body = _decompress_variable(body, remaining_bytes)[TAG_BYTES:]
            remaining_bytes -= len(body)
        elif data_type != MATRIX_TYPE:
            raise ValueError(f"a variable has the type code {data_type}")
        variable_reader = _ElementReader(body, byte_order)
        variable_reader.validate_matrix(depth=0)
        if not variable_reader.has_sparse_matrix:
            parts += [struct.pack(f"{byte_order}II", MATRIX_TYPE, len(body)), body]
    return b"".join(parts)


def _decompress_variable(compressed: bytes, max_bytes: int) -> bytes:
    decompressor = zlib.decompressobj()
    variable = decompressor.decompress(compressed, max_bytes + 1)
    if len(variable) > max_bytes:
        raise ValueError("its decompressed variables are limited to 1 GiB in total")
    return variable


class _ElementReader:
    """Reads consecutive elements. Raises ValueError for any that SciPy cannot safely read."""

    def __init__(self, content: bytes, byte_order: str) -> None:
        self.content = content
        self.byte_order = byte_order
        self.offset = 0
        self.has_sparse_matrix = False

    def read_bytes(self, byte_count: int) -> bytes:
        self.offset += byte_count
        if self.offset > len(self.content):
            raise ValueError(f"it is truncated: it has {len(self.content)} of {self.offset} bytes")
        return self.content[self.offset - byte_count : self.offset]

    def read_tag(self) -> tuple[int, int]:
        """Return the next two 32-bit words, which in a tag are the type code and byte count."""
        return struct.unpack(f"{self.byte_order}II", self.read_bytes(TAG_BYTES))

    def read_data(self) -> bytes:
        """Return the data of the next element, which must hold numbers or text."""
        data_type, byte_count = self.read_tag()
        if small_byte_count := data_type >> 16:
            data_type &= 0xFFFF
            data = self.content[self.offset - SMALL_ELEMENT_BYTES : self.offset][:small_byte_count]
        else:
            data = self.read_bytes(byte_count)
            self.offset += -byte_count % TAG_BYTES
        if data_type not in DATA_TYPES:
            raise ValueError(f"an array has the type code {data_type}")
        return data

    def read_integers(self) -> list[int]:
        return [value for (value,) in struct.iter_unpack(f"{self.byte_order}I", self.read_data())]

    def validate_matrix(self, depth: int) -> None:
        """Read the elements that follow a matrix's tag, including all nested matrices."""
        if depth > MAX_NESTING_DEPTH:
            raise ValueError(f"its arrays are nested more than {MAX_NESTING_DEPTH} deep")
        for _ in range(self._read_matrix_data()):
            # SciPy ignores a nested matrix's byte count, unless it is 0.
            data_type, byte_count = self.read_tag()
            if data_type != MATRIX_TYPE:
                raise ValueError(f"a nested array has the type code {data_type}")
            if byte_count:
                self.validate_matrix(depth + 1)

    def _read_matrix_data(self) -> int:
        """Read a matrix's own elements, and return the number of matrices nested in it."""
        self.read_tag()
        flags, _ = self.read_tag()
        matrix_class, part_count = flags & CLASS_MASK, 2 if flags & COMPLEX_FLAG else 1
        if matrix_class == OPAQUE_CLASS:
            self._skip_data(3)  # the names of the variable, its type system and its class
            return 1
        shape = self.read_integers()
        if not 2 <= len(shape) <= MAX_DIMENSION_COUNT:
            raise ValueError(f"an array has {len(shape)} dimensions")
        item_count = math.prod(shape)
        self._skip_data(1)  # the name
        if matrix_class == SPARSE_CLASS:
            self.has_sparse_matrix = True
            self._skip_data(2 + part_count)  # two arrays of indices precede the values
            return 0
        if item_count > len(self.content):
            raise ValueError(f"an array declares {item_count} items in {len(self.content)} bytes")
        if matrix_class in (STRUCT_CLASS, OBJECT_CLASS):
            self._skip_data(int(matrix_class == OBJECT_CLASS))  # the class name
            (field_name_bytes,) = self.read_integers()
            return item_count * (len(self.read_data()) // field_name_bytes)
        if matrix_class in (CELL_CLASS, FUNCTION_CLASS):
            return item_count if matrix_class == CELL_CLASS else 1
        if matrix_class != CHAR_CLASS and matrix_class not in NUMERIC_CLASSES:
            raise ValueError(f"an array has the class code {matrix_class}")
        self._skip_data(1 if matrix_class == CHAR_CLASS else part_count)
        return 0

    def _skip_data(self, element_count: int) -> None:
        for _ in range(element_count):
            self.read_data()
