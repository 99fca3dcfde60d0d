#include "lib/codecs/tensor_hash.h"

#include "lib/base/stored_tensor.h"
#include "lib/codecs/hash.h"

namespace tensorctl {

uint64_t TensorFingerprint(const Tensor& tensor) {
  auto hash = static_cast<uint64_t>(tensor.dtype());
  for (const int64_t dim : tensor.shape().dims()) hash = JoinFingerprints(hash, dim);
  if (kPlainTypes.contains(tensor.dtype())) hash = JoinFingerprints(hash, Fingerprint64(ElementBytes(tensor)));
  for (int64_t i = 0; tensor.dtype() == DType::kString && i < tensor.size(); ++i)
    hash = JoinFingerprints(hash, Fingerprint64(tensor.data<std::string>()[i]));
  return hash;
}

}  // namespace tensorctl
