#include "lib/formats/hdf5/hdf5_listing.h"

#include <hdf5.h>

#include <algorithm>
#include <cstring>

#include "lib/base/child_process.h"
#include "lib/base/memory_limit.h"
#include "lib/base/place.h"
#include "lib/base/shared_library.h"
#include "lib/base/text.h"

namespace tensorctl {
namespace {

constexpr uint64_t kRoomForStructure = 512 << 20;
constexpr uint64_t kMostInflation = 1032;  // What deflate can give.
constexpr size_t kMostHdf5Objects = 1 << 18;

void* Hdf5Symbol(const char* name) { return LibraryFunction("libhdf5", TENSORCTL_HDF5_LIBRARY, name); }

#define TENSORCTL_HDF5(name) TENSORCTL_LOADED(Hdf5Symbol, name)

// The innermost entry of the library's error stack.
std::string Hdf5Cause() {
  std::string cause = "libhdf5 gives no cause";
  const auto keep = [](unsigned /*depth*/, const H5E_error2_t* error, void* text) -> herr_t {
    if (error->desc != nullptr) static_cast<std::string*>(text)->assign(error->desc, std::strcspn(error->desc, "\n"));
    return 0;
  };
  TENSORCTL_HDF5(H5Ewalk2)(H5E_DEFAULT, H5E_WALK_DOWNWARD, keep, &cause);
  return cause;
}

// Every call reports failure as a negative result.
template <class Result>
Result Checked(Result result) {
  if (static_cast<int64_t>(result) < 0) Fail("the HDF5 file is truncated or damaged ({})", Hdf5Cause());
  return result;
}

// Owns an identifier of any kind.
class Hdf5Id {
 public:
  explicit Hdf5Id(hid_t id) : id_(Checked(id)) {}
  Hdf5Id(const Hdf5Id&) = delete;
  ~Hdf5Id() { TENSORCTL_HDF5(H5Idec_ref)(id_); }

  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

// Each "copy" that the library makes of the image is the image itself, which a read-only file leaves alone.
hid_t OpenImage(std::string_view file) {
  void* image = const_cast<char*>(file.data());
  H5FD_file_image_callbacks_t sharing{
      .image_malloc = [](size_t, H5FD_file_image_op_t, void* shared) { return shared; },
      .image_memcpy = [](void* to, const void*, size_t, H5FD_file_image_op_t, void*) { return to; },
      .image_realloc = [](void*, size_t, H5FD_file_image_op_t, void*) -> void* { return nullptr; },
      .image_free = [](void*, H5FD_file_image_op_t, void*) -> herr_t { return 0; },
      .udata_copy = [](void* shared) { return shared; },
      .udata_free = [](void*) -> herr_t { return 0; },
      .udata = image};
  const Hdf5Id access(TENSORCTL_HDF5(H5Pcreate)(*TENSORCTL_HDF5(H5P_CLS_FILE_ACCESS_ID_g)));
  Checked(TENSORCTL_HDF5(H5Pset_fapl_core)(access, 1 << 16, false));
  Checked(TENSORCTL_HDF5(H5Pset_file_image_callbacks)(access, &sharing));
  Checked(TENSORCTL_HDF5(H5Pset_file_image)(access, image, file.size()));
  constexpr unsigned kReadOnly = 0;
  return Checked(TENSORCTL_HDF5(H5Fopen)("/dev/null/image", kReadOnly, access));  // The name must not be a file's.
}

DType DTypeOfHdf5(hid_t type) {
  const size_t size = TENSORCTL_HDF5(H5Tget_size)(type);
  switch (Checked(TENSORCTL_HDF5(H5Tget_class)(type))) {
    case H5T_STRING:
      return DType::kString;
    case H5T_ENUM:  // As h5py writes these two.
      return size == 1 ? DType::kBool : DType::kUnknown;
    case H5T_OPAQUE:
      return size == 2 ? DType::kBFloat16 : DType::kUnknown;
    case H5T_FLOAT:
      return ParseDType(fmt::format("float{}", 8 * size)).value_or(DType::kUnknown);
    case H5T_INTEGER:
      return ParseDType(fmt::format("{}int{}", TENSORCTL_HDF5(H5Tget_sign)(type) == H5T_SGN_NONE ? "u" : "", 8 * size))
          .value_or(DType::kUnknown);
    default:
      return DType::kUnknown;
  }
}

Shape ShapeOfHdf5(hid_t space) {
  if (TENSORCTL_HDF5(H5Sget_simple_extent_type)(space) == H5S_NULL) return {0};
  std::vector<hsize_t> dims(Checked(TENSORCTL_HDF5(H5Sget_simple_extent_ndims)(space)));
  Checked(TENSORCTL_HDF5(H5Sget_simple_extent_dims)(space, dims.data(), nullptr));
  Shape shape;
  for (const hsize_t dim : dims) {
    Require(dim <= INT64_MAX, "it is damaged: it has a dimension of {}", dim);
    shape.Append(static_cast<int64_t>(dim));
  }
  return shape;
}

// Refuses a dataset that would make the library open another file or load code. Returns its layout.
H5D_layout_t SelfContainedLayout(hid_t dataset) {
  const Hdf5Id creation(TENSORCTL_HDF5(H5Dget_create_plist)(dataset));
  const H5D_layout_t layout = Checked(TENSORCTL_HDF5(H5Pget_layout)(creation));
  Require(layout != H5D_VIRTUAL && Checked(TENSORCTL_HDF5(H5Pget_external_count)(creation)) == 0,
          "its data is in an external file, which is never opened");
  for (int i = 0, count = Checked(TENSORCTL_HDF5(H5Pget_nfilters)(creation)); i < count; ++i) {
    char name[32] = {};
    const H5Z_filter_t filter =
        Checked(TENSORCTL_HDF5(H5Pget_filter2)(creation, i, nullptr, nullptr, nullptr, sizeof name, name, nullptr));
    if (filter != H5Z_FILTER_DEFLATE && filter != H5Z_FILTER_SHUFFLE && filter != H5Z_FILTER_FLETCHER32) {
      FailUnsupported("it needs the HDF5 filter {} ({}), and no plug-in is loaded; store it plain or with gzip", filter,
                      +name);
    }
  }
  return layout;
}

class Hdf5Lister {
 public:
  explicit Hdf5Lister(std::string_view file) : file_size_(file.size()), file_(OpenImage(file)) {}

  Json List(std::span<const std::string_view> skipped) {
    Json entries = Json::array({EntryOf("")});
    for (const auto& [path, kind] : Links()) {
      if (std::ranges::count(skipped, std::string_view(path).substr(0, path.find('/'))) > 0) continue;
      Require(kind == H5L_TYPE_HARD, "{}: it is {} link, which is never followed", path,
              kind == H5L_TYPE_SOFT ? "a soft" : "an external");
      entries.push_back(At(path, [this, &name = path] { return EntryOf(name); }));
    }
    return entries;
  }

 private:
  using Reading = FunctionRef<herr_t(hid_t memory_type, void* buffer)>;
  using LinkList = std::vector<std::pair<std::string, H5L_type_t>>;

  LinkList Links() const {
    LinkList links;
    const auto add = [](hid_t /*group*/, const char* path, const H5L_info_t* link, void* list) -> herr_t {
      auto& found = *static_cast<LinkList*>(list);
      found.emplace_back(path, link->type);
      return found.size() > kMostHdf5Objects ? 1 : 0;
    };
    Checked(TENSORCTL_HDF5(H5Lvisit)(file_, H5_INDEX_NAME, H5_ITER_NATIVE, add, &links));
    Require(links.size() <= kMostHdf5Objects, "it is past the limit of {} groups and datasets", kMostHdf5Objects);
    return links;
  }

  void Claim(int64_t count, size_t element_size) {
    claimed_ = AddDims(claimed_, MultiplyDims(count, static_cast<int64_t>(std::min<size_t>(element_size, INT64_MAX))));
    Require(claimed_ / kMostInflation <= file_size_,
            "its data would take {}, and the limit is {} times the file's size", ByteSizeText(claimed_),
            kMostInflation);
  }

  std::string ReadBytes(hid_t type, int64_t count, Reading read) {
    const size_t element_size = TENSORCTL_HDF5(H5Tget_size)(type);
    Claim(count, element_size);
    RequireMemory(claimed_);
    constexpr uint64_t kCopies = 4;  // A chunk, its elements, and their encoding as it grows.
    if (count * element_size > 1 << 16) LimitChildGrowth(kRoomForStructure + kCopies * claimed_);
    std::string bytes(count * element_size, '\0');
    if (count > 0) Checked(read(type, bytes.data()));
    return bytes;
  }

  Json ReadStrings(hid_t type, int64_t count, Reading read) {
    const bool is_variable = Checked(TENSORCTL_HDF5(H5Tis_variable_str)(type)) > 0;
    const Hdf5Id in_memory(TENSORCTL_HDF5(H5Tcopy)(type));
    const std::string bytes = ReadBytes(in_memory, count, read);
    Json strings = Json::array();
    for (size_t at = 0; at < bytes.size(); at += bytes.size() / count) {
      const char* text = &bytes[at];
      if (is_variable) std::memcpy(static_cast<void*>(&text), &bytes[at], sizeof text);
      const size_t length = text == nullptr ? 0 : is_variable ? std::strlen(text) : strnlen(text, bytes.size() / count);
      strings.push_back(std::string(text, text + length));
    }
    return strings;
  }

  Json AttributeTexts(hid_t attribute) {
    const Hdf5Id type(TENSORCTL_HDF5(H5Aget_type)(attribute));
    const int64_t count = ShapeOfHdf5(Hdf5Id(TENSORCTL_HDF5(H5Aget_space)(attribute))).size();
    const auto read = [&](hid_t as, void* buffer) { return TENSORCTL_HDF5(H5Aread)(attribute, as, buffer); };
    const DType dtype = DTypeOfHdf5(type);
    if (dtype == DType::kString) return ReadStrings(type, count, read);
    if (!kInts.contains(dtype) || count != 1) return Json::array();
    int64_t value = 0;
    Checked(read(*TENSORCTL_HDF5(H5T_NATIVE_INT64_g), &value));
    return Json::array({std::to_string(value)});
  }

  Json AttributesOf(hid_t object) {
    std::vector<std::string> names;
    const auto add = [](hid_t /*object*/, const char* name, const H5A_info_t* /*info*/, void* list) -> herr_t {
      static_cast<std::vector<std::string>*>(list)->emplace_back(name);
      return 0;
    };
    Checked(TENSORCTL_HDF5(H5Aiterate2)(object, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, add, &names));
    Json attributes = Json::object();
    for (const std::string& name : names)
      attributes[name] = AttributeTexts(Hdf5Id(TENSORCTL_HDF5(H5Aopen)(object, name.c_str(), H5P_DEFAULT)));
    return attributes;
  }

  void DescribeDataset(hid_t dataset, Json& entry) {
    const H5D_layout_t layout = SelfContainedLayout(dataset);
    const Hdf5Id type(TENSORCTL_HDF5(H5Dget_type)(dataset));
    const DType dtype = DTypeOfHdf5(type);
    if (dtype == DType::kUnknown) FailUnsupported("its HDF5 datatype is neither a number nor a string");
    const Shape shape = ShapeOfHdf5(Hdf5Id(TENSORCTL_HDF5(H5Dget_space)(dataset)));
    entry["dtype"] = dtype;
    entry["shape"] = shape.dims();
    const auto read = [&](hid_t as, void* buffer) {
      return TENSORCTL_HDF5(H5Dread)(dataset, as, H5S_ALL, H5S_ALL, H5P_DEFAULT, buffer);
    };
    if (dtype == DType::kString) {
      entry["data"] = ReadStrings(type, shape.size(), read);
      return;
    }
    const bool is_swapped = TENSORCTL_HDF5(H5Tget_order)(type) == H5T_ORDER_BE;
    const haddr_t offset = layout == H5D_CONTIGUOUS ? TENSORCTL_HDF5(H5Dget_offset)(dataset) : HADDR_UNDEF;
    if (offset != HADDR_UNDEF && !is_swapped) {
      entry["offset"] = offset;
      return Claim(shape.size(), SizeOf(dtype));
    }
    const Hdf5Id in_memory(TENSORCTL_HDF5(H5Tcopy)(type));
    if (is_swapped) Checked(TENSORCTL_HDF5(H5Tset_order)(in_memory, H5T_ORDER_LE));
    entry["data"] = ReadBytes(in_memory, shape.size(), read);
  }

  Json EntryOf(const std::string& path) {
    const Hdf5Id object(TENSORCTL_HDF5(H5Oopen)(file_, ('/' + path).c_str(), H5P_DEFAULT));
    Json entry = {{"path", path}, {"attributes", AttributesOf(object)}};
    if (TENSORCTL_HDF5(H5Iget_type)(object) == H5I_DATASET) DescribeDataset(object, entry);
    return entry;
  }

  uint64_t file_size_;
  Hdf5Id file_;
  int64_t claimed_ = 0;  // Bytes, by all that has been listed.
};

}  // namespace

Json ListHdf5(std::string_view file, std::span<const std::string_view> skipped) {
  TENSORCTL_HDF5(H5PLset_loading_state)(0);
  Checked(TENSORCTL_HDF5(H5open)());
  TENSORCTL_HDF5(H5Eset_auto2)(H5E_DEFAULT, nullptr, nullptr);
  LimitChildGrowth(kRoomForStructure + file.size());
  return Hdf5Lister(file).List(skipped);
}

}  // namespace tensorctl
