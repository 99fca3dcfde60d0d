// Members that lean_eigen.h adds to Eigen::MatrixBase. Eigen's own, of these names, instantiate two kinds of product for
// each kind of block. These are chosen because they are constrained.

template <class EssentialPart>
  requires(!(internal::traits<Derived>::Flags & RowMajorBit) &&
           int(internal::inner_stride_at_compile_time<EssentialPart>::ret) == 1)
void applyHouseholderOnTheLeft(const EssentialPart& essential, const Scalar& tau, Scalar* /*workspace*/) {
  const tensorctl::cpu::Reflection<Scalar> reflection{essential.data(), tau};
  reflection.ApplyOnTheLeft(derived().data(), rows(), cols(), derived().outerStride());
}

template <class EssentialPart>
  requires(!(internal::traits<Derived>::Flags & RowMajorBit) &&
           int(internal::inner_stride_at_compile_time<EssentialPart>::ret) == 1)
void applyHouseholderOnTheRight(const EssentialPart& essential, const Scalar& tau, Scalar* workspace) {
  const tensorctl::cpu::Reflection<Scalar> reflection{essential.data(), tau};
  reflection.ApplyOnTheRight(derived().data(), rows(), cols(), derived().outerStride(), workspace);
}
