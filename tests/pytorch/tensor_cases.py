"""Cases for every public name of `tenvoy.torch` outside `nn` and `optim`. See `differential.py`."""
# ruff: noqa: E501

from pytorch.differential import cases_in

OF_FLOATS = """acos asin asinh atan atanh arccos arcsin arcsinh arctan arctanh cos cosh digamma erf
erfc erfinv exp exp2 expm1 lgamma log log10 log1p log2 logit reciprocal rsqrt sigmoid sin sinc sinh
sqrt tan tanh deg2rad rad2deg abs absolute ceil floor fix isfinite isinf isnan logical_not neg
negative relu round sign signbit square trunc nan_to_num angle conj"""
OF_TWO = """add sub subtract mul multiply div divide true_divide pow atan2 arctan2 copysign eq ne ge gt
le lt greater greater_equal less less_equal not_equal floor_divide fmod remainder logical_and
logical_or logical_xor maximum minimum max min xlogy"""
OF_BITS = "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift"
REDUCTIONS = (
    "sum prod mean nansum nanmean amax amin argmax argmin all any max min median std var logsumexp"
)

# Each is tried as a function and as a method: the names, and then the arguments.
BOTH = """
acosh arccosh frac|p(3) + 1
hypot logaddexp dist equal allclose isclose inner kron cross dot outer|x(3), x(3)
nextafter|k(3), k(3)
sgn|k(3)
bitwise_not|i(9, 3)
add sub|x(3), x(3), alpha=2
div|k(3) * 9, 2, rounding_mode="trunc"
div|i(9, 3) - 5, other=2, rounding_mode="floor"
addcmul addcdiv|x(3), x(3), x(3), value=0.5
lerp|x(3), x(3), 0.3
clamp clip|v([-1., 0, 0.5, 1, 2]), 0, 1
clamp|i(5, 4), max=1.5
clamp_min clamp_max|x(4), 0.1
softmax log_softmax cumsum cumprod argsort sort unbind unsqueeze count_nonzero|x(3, 4), dim=1
cumsum|b(4), 0
round|k(3) * 9, decimals=1
sort argsort|x(3, 4), 0, True
topk|x(3, 4), 2, 0, False
mode cummax cummin|i(3, 4, 7), 1
cummax|x(5, 2), 0
kthvalue|x(3, 4), 2
std var|x(3, 4), False
std var|x(3, 4), (0, 1), correction=2, keepdim=True
sum prod max any|b(3, 2)
sum prod|c([200, 200], "u1")
sum max squeeze|x(), 0
sum mean|x(3, 4), axis=0, keepdims=True, dtype=torch.float64
norm|x(3, 4), 1, 1, True
norm median numel trace t clone detach ravel fliplr flipud flatten diag diagonal diag_embed tril triu cov corrcoef diff rot90 squeeze|x(3, 4)
aminmax|k(3, 4), dim=1
quantile|x(3, 4), 0.3, 1
unique|i(3, 7), return_inverse=True, return_counts=True
bincount nonzero argwhere|i(3, 7)
nonzero|b(2, 3), as_tuple=True
histc|k(9), 4, -1, 1
diag tril triu diagonal roll chunk split tensor_split repeat_interleave flatten|x(3, 4), 1
chunk split tensor_split repeat_interleave roll|x(3, 5), 3, 1
split|x(3, 5), [1, 4], dim=-1
reshape broadcast_to tile|x(1, 6), (1, 6)
reshape|x(2, 3).t(), (-1,)
permute flip|x(2, 3, 1), (1, 0, 2)
transpose swapaxes swapdims movedim moveaxis select|x(2, 3), 0, 1
squeeze|x(2, 1, 1), (0, 1)
narrow|x(5, 2), 0, -3, 2
unflatten|x(2, 6), 1, (2, -1)
gather|x(3, 4), 1, i(4, 2, 5)
index_select|x(3, 4), 1, i(4, 5)
take take_along_dim|x(3, 4), i(12, 5)
scatter scatter_add|x(3, 4), 1, c([[0, 2], [1, 3]]), x(2, 2)
scatter|x(2, 4), 1, c([[0], [1]]), 7
scatter_reduce|x(4), 0, c([0, 0, 2]), x(3), "mean", include_self=False
scatter_reduce|x(4), 0, c([0, 0, 2]), x(3), "amax"
index_add index_copy|x(3, 2), 0, c([2, 0]), x(2, 2)
index_fill|x(3, 2), 1, c([1]), 5
index_put|x(3, 2), (c([0, 0]), c([1, 1])), x(2), True
masked_fill|x(3, 2), b(2), -1e9
masked_select|x(3, 2), b(3, 1)
masked_scatter|x(3, 2), b(3, 2), x(6)
mm matmul|x(2, 3), x(3, 2)
mv matmul|x(2, 3), x(3)
bmm|x(2, 2, 3), mat2=x(2, 3, 2)
addmm|x(2), x(2, 3), x(3, 2), beta=2, alpha=3
addmv|x(2), x(2, 3), x(3)
baddbmm|x(2), x(2, 2, 3), x(2, 3, 2)
is_floating_point is_complex|x(1)
bernoulli|c([0., 1])
multinomial|c([[0., 3], [1, 0]]), 4, True
multinomial|c([0., 3, 0]), 1
"""

CASES = r"""
a, n, h = x(2), i(5, 2) + 1, x(2).half(); a + n, n / n, n * 2.5, 2 / n, n ** 2, 2 ** a, h * x(), n + d(), a * d(), a + d(2), b(2) + 1, n - np.float64(1), np.float32(2) * a, a * 1j
n = c([200, 7], "u1"); n + c([1, 1], "i1"), n + c(1), n // 2, -c([7]) % 3, ~n, n & 3, 1 | n, n ^ n, n << 1, n >> 1, n > 7.5, n == None, abs(-x(2)), +n, b(2) * b(2), 1 - n, k(2) + np.ones(2)
a = k(2); a += 1; a -= d(2).detach(); a *= 2; a /= 3; a **= 2; a //= 0.1; a %= 3; n = c([5]); n &= 6; n |= 1; a, n, fails(lambda: n.add_(0.5)), fails(lambda: n.div_(2))
a = x(3); y = a * 1; y.mul_(a).add_(a, alpha=2).clamp_(min=0.1, max=3).sub_(1).div_(2); y[1:].add_(a[:2]); y, fails(lambda: a.add_(1))
a = x(3, 4, 5); a[1], a[1, 2, 3], a[..., None, 1:4:2], a[0, :, [1, 2]], a[[0, 1], :, [1, 2]], a[a > 0], a[c(1)], a[:, b(4)], a[np.int64(1), np.array([0, 1])], a[range(2), c([1, 0])], a[True], a[[]], list(a[0]), fails(lambda: a[3]), fails(lambda: a[::-1]) is None
a = k(3, 4); a[0] = 1; a[1, 1:] = x(3); a[a < -1] = 0; a[[0, 2], [1, 3]] = x(2); a[2][0] += 5; n = i(3, 3); n[0] = 2.7; a, n
a = x(2, 3); a.size(), a.size(-1), str(a.shape[1:]), a.shape.numel(), a.dim(), a.ndimension(), a.ndim, a.nelement(), len(a), str(a.dtype), a.device.type, a.is_cuda, a.is_cpu, a.is_xpu, a.is_mps, a.is_meta, a.is_nested, a.is_quantized, a.is_sparse, a.is_leaf, str(a.layout), a.element_size(), a.itemsize, a.nbytes, a.type(), a.grad, a.grad_fn, a.tolist(), a[0, 0].item()
a = x(2, 3); a.T, a.mT, a.H, a.mH, a.data, a.t().contiguous(), a.contiguous() is a, a[:, 0].contiguous(), a.t().is_contiguous(), a.t().stride(), a[:, ::2].stride(1), a.data_ptr() == a[0].data_ptr(), a.to_dense()
a = x(2, 3); a.view(3, -1), a.view_as(k(6)), a.reshape(3, 2), a.reshape_as(k(6)), a.permute(1, 0), a.repeat(2, 1, 2), a[:1].expand(2, -1), a[0].expand_as(a), a.flip(0, 1), a.tile(2), a.where(a > 0, 0), a.detach().view(torch.int32), a.detach().unfold(1, 2, 1) + 0, fails(lambda: a.t().view(6)), fails(lambda: a @ a)
a = k(2) * 3; [getattr(a.abs(), n)() for n in "bool byte char short int long half bfloat16 float double cfloat cdouble".split()], a.to(torch.float64), a.to("cpu", torch.int32), a.to(d(1)), a.to(torch.device("cpu")) is a, a.to(a, copy=True) is a, a.cpu() is a, a.type(torch.LongTensor), a.type("torch.DoubleTensor"), a.type_as(i(2, 1)), fails(a.cuda) is None
a = d(2); a.new_zeros(2, 3), a.new_ones((2,)), a.new_full((2,), 3), a.new_tensor([1]), a.new_empty(3).shape, a.new([1, 2]), a.new(2, 3).shape
a = k(2, 2); a.clone().zero_(), a.clone().fill_(2), a.clone().copy_(i(3, 2)), a.clone().fill_diagonal_(5), a.clone().unsqueeze_(0).squeeze_(), a.clone().t_().transpose_(0, 1), (x(2) * 2).detach_(), a.requires_grad_().requires_grad
a = x(2); old = a.data; a.data = k(2); a.data -= 1; kept = old.clone(), a.detach().clone(); a.data = old; kept
a = x(2); y = a * 2; y.retain_grad(); y.register_hook(lambda g: g * 3); y.backward(k(2), retain_graph=True); a.grad, y.grad, a.detach().numpy().copy(), np.asarray(k(2)), fails(a.numpy), fails(y.backward)
f"{c(1.5):.2f} {c(2)} {c([1])}", float(c([2])), int(c(2.7)), bool(c(0)), [1, 2][c([1])], 2 in c([1, 2]), reversed(c([1, 2])), c([1]) in {c([1]): 0}
[repr(t) for t in (k(2, 3), c([1., 20]), c([1e-5, 1]), c([1e9]), c([nan, -inf, 0.5]), i(200, 2, 2, 2), b(3), c(3.), d(2), x(2) * 2, (x(2) + 1).sum(), k(30), k(40, 40), k(2000), k(0), i(2, 0, 2), c([1], "u1"), z(2).detach(), k(7).half(), nn.Parameter(k(2)), c([1., 2]).max(0), k(1).shape, torch.device("cuda:1"))]
torch.set_printoptions(precision=2, sci_mode=False); text = str(c([1.234, 20.5])); torch.set_printoptions(profile="default"); text
T = torch.tensor; T([1, 2]), T([1, 2.]), T(True), T([]), T([1j]), T(np.ones(2)), T([np.float64(1)]), T([np.ones(2, "f4")]), T([k(), k()]), T(range(3)), T(x(2)), T([1], dtype=float, requires_grad=True), T([np.int32(1), 2.5]), torch.as_tensor(x(2)), torch.asarray([1.5]), torch.from_numpy(np.ones(2, "i2"))
torch.Tensor([1, 2]), torch.Tensor(2, 3).shape, torch.Tensor(), torch.Tensor([[c(3)]]), torch.LongTensor(np.ones(2, "i4")), [t([1]) for t in (torch.FloatTensor, torch.DoubleTensor, torch.HalfTensor, torch.BFloat16Tensor, torch.IntTensor, torch.ShortTensor, torch.CharTensor, torch.ByteTensor, torch.BoolTensor)], isinstance(k(1), torch.FloatTensor), torch.is_tensor(k(1))
torch.zeros(2, 3), torch.ones((2,), dtype=torch.long, device="cpu"), torch.empty(size=(2, 1)).shape, torch.full((2,), 3), torch.full([2], 1.5, requires_grad=True), torch.zeros(()), torch.eye(2, 3), torch.zeros_like(i(2, 2)), torch.ones_like(x(2), dtype=torch.bool, memory_format=torch.preserve_format), torch.full_like(k(2), 3), torch.empty_like(k(2)).shape
torch.arange(3), torch.arange(1, 2, 0.25), torch.arange(end=3.), torch.arange(5, 0, -2, dtype=torch.float), torch.linspace(0, 1, steps=4), torch.logspace(0, 2, 3), torch.hann_window(4), torch.hamming_window(5, False), torch.tril_indices(3, 3), torch.triu_indices(2, 3, 1)
[(t.shape, str(t.dtype)) for t in (torch.rand(2, 3), torch.randn((2,), dtype=torch.double), torch.randint(5, (2,)), torch.randint(low=1, high=5, size=(3,)), torch.randint(1, 5, size=(3,)), torch.randperm(4), torch.rand_like(d(2)), torch.randn_like(k(2)), torch.randint_like(k(2), 3), torch.normal(0, 1, (2,)), torch.normal(k(3), 1.), torch.poisson(p(2).detach()))]
w = torch.zeros(200000); [round(t.float().mean().item()) for t in (w.clone().uniform_(2, 4), w.clone().normal_(5, 2), w.clone().bernoulli_(0.3) * 10, w.clone().exponential_(0.25), w.clone().random_(3, 8), torch.poisson(w[:2000] + 7), torch.multinomial(c([1., 0, 3]), 9000, True) * 2)]
g = torch.Generator().manual_seed(3); s = g.get_state(); a = torch.rand(2, generator=g); g.set_state(s); torch.manual_seed(5); t = torch.get_rng_state(); u = torch.randn(2); torch.set_rng_state(t)\
a.equal(torch.rand(2, generator=g)), u.equal(torch.randn(2)), g.initial_seed(), torch.initial_seed(), torch.default_generator.initial_seed(), callable(torch.seed), torch.random.manual_seed(0).initial_seed()
a, n = x(2, 3), i(3, 2, 3); torch.cat([a, n], 1), torch.concat((torch.tensor([]), a)), torch.concatenate([a, a], axis=1), torch.stack([a, a], dim=-1), torch.hstack([a, a]), torch.vstack([a[0], a]), torch.dstack([a, a]), torch.column_stack([a[0], a[1]]), torch.block_diag(a, a[0]), torch.atleast_1d(x()), torch.atleast_2d(x(2)), torch.atleast_3d(x(2)), torch.broadcast_tensors(a, a[0]), torch.broadcast_shapes((2, 1), (3,))
torch.meshgrid(x(2), x(3)), torch.meshgrid([x(2), x(3)], indexing="xy"), torch.cartesian_prod(i(5, 2), i(5, 3)), torch.where(b(3), 1., 0), torch.where(b(3), x(3), i(3, 3)), torch.where(b(2, 2)), torch.isin(i(4, 5), c([1, 2])), torch.searchsorted(c([1., 2, 3]), c([2., 0]), right=True), torch.bucketize(c([2., 0]), c([1., 2, 3]))
torch.einsum("ij,jk->ik", x(2, 3), x(3, 2)), torch.tensordot(x(2, 3), x(3, 2), 1), torch.cdist(x(2, 3), x(4, 3)), torch.cosine_similarity(x(2, 3), x(2, 3)), torch.pairwise_distance(x(2, 3), x(2, 3)), torch.std_mean(x(3, 4), 1), torch.var_mean(x(4)), torch.add(k(2), 1, out=torch.empty(0)), torch.sum(input=x(2))
w = z(3); w.real + 0, w.imag + 0, torch.real(w) + torch.imag(w), torch.view_as_complex(torch.view_as_real(w) * 2), torch.complex(x(2), x(2)), torch.polar(p(2), x(2)), w.abs(), w.angle()
[str(getattr(torch, n)) for n in "uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64 complex64 complex128 strided sparse_coo contiguous_format".split()], torch.e, torch.pi, torch.inf, torch.nan, torch.newaxis, torch.finfo(torch.half).eps, torch.finfo().tiny, torch.iinfo(torch.int8).max, torch.promote_types(torch.int64, torch.half), torch.result_type(i(2, 2), 1.), isinstance(torch.float, torch.dtype), torch.Size([2]).numel()
torch.set_default_dtype(torch.float64); found = torch.zeros(1), nn.Linear(1, 1).bias.dtype, i(3, 2) / 2, torch.get_default_dtype(); torch.set_default_dtype(torch.float32); found
torch.set_default_device(None); torch.use_deterministic_algorithms(False); torch.set_float32_matmul_precision("highest")\
torch.get_default_device(), torch.cuda.is_available(), torch.cuda.device_count(), torch.accelerator.is_available(), torch.backends.mps.is_available(), torch.mps.is_available(), torch.xpu.is_available(), torch.version.cuda, torch.distributed.is_initialized(), torch.amp.GradScaler().scale(k(1)), torch.autocast("cuda")(lambda: k(1))(), torch.compile(abs, disable=True)(k(1))
with torch.no_grad():
    with torch.enable_grad():
        a = x(1) * 2
    found = a, a * 2, torch.is_grad_enabled()\
found, torch.inference_mode()(lambda: a * 2)(), torch.set_grad_enabled(False)(lambda: a * 2)()
A = torch.autograd; a, u = x(3), x(2); (g,) = A.grad((a ** 3).sum(), a, create_graph=True); g, A.grad(a * 2, [a, u], k(3), allow_unused=True), fails(lambda: A.grad(a.sum(), u)), A.Variable(k(2), requires_grad=True)
A = torch.autograd; a = x(2); A.backward([a.sum(), a * a], [None, k(2)]); a.grad, A.functional.jacobian(lambda t, u: t * u.sum(), (k(2), k(3))), A.functional.hessian(lambda t: (t ** 3).sum() * t[0], k(2)), A.gradcheck(lambda t: t.sin() * t, (d(3),))
class Scaled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, t, factor):
        y, ctx.factor = t.exp(), factor
        ctx.save_for_backward(t, y, t * 2)
        return y, t.argmax()
    @staticmethod
    def backward(ctx, g, _):
        t, y, twice = ctx.saved_tensors
        return g * y * ctx.factor + t.size(0) * twice * ctx.needs_input_grad[0], None\
a = x(3); y, n = Scaled.apply(a, 3); y, n, torch.autograd.grad(Scaled.apply(a, 2)[0].sum(), a, create_graph=True)
f = torch.fft; a = x(4, 6); [g(a, 5, 0, "ortho") for g in (f.fft, f.ifft, f.rfft, f.ihfft)], [g(a) for g in (f.fft2, f.ifft2, f.rfft2, f.fftn, f.ifftn, f.rfftn, f.fftshift, f.ifftshift)], [g(z(3, 4)) for g in (f.irfft, f.hfft, f.irfft2, f.irfftn)], f.fft(i(3, 4)), f.fftfreq(4, 0.5), f.rfftfreq(5)
s = torch.special; [g(p(3)) for g in (s.expit, s.gammaln, s.psi, s.erfinv)], s.erfc(c([3., 6], "f8")).log(), fails(lambda: torch.testing.assert_close(k(2), k(2))), torch.testing.assert_close([c([1.])], [c([1.])])
s = torch.sparse_coo_tensor([[0, 1, 1], [1, 0, 0]], [1., 2, 3], (2, 3)); t = torch.diag(k(2)).to_sparse(); s.to_dense(), s.coalesce().indices(), s.coalesce().values(), s.shape, s @ x(3, 2), torch.sparse.mm(s, x(3, 1)), torch.spmm(s, x(3, 1)), torch.mm(s, x(3, 1)), torch.matmul(t, x(2, 2)), k(2, 2) @ t, t @ t, k(2, 3) + s, s.t() * 2, torch.sparse.sum(s), torch.sparse.addmm(x(2, 1), s, x(3, 1))
U = torch.utils.data; data = U.TensorDataset(k(5, 2), i(3, 5)); list(U.DataLoader(data, 2)), len(U.DataLoader(data, 2, drop_last=True)), list(U.DataLoader(U.Subset(data, [3, 1]) + data, 4)), list(U.DataLoader(data, batch_sampler=U.BatchSampler(U.SequentialSampler(data), 3, True))), [len(part) for part in U.random_split(data, [0.5, 0.5])], U.get_worker_info(), U.ConcatDataset([data])[-1]
U = torch.utils.data; U.default_collate([{"a": np.ones(2), "b": (1, 2.5, "s", True, np.float32(1))}] * 2), sorted(U.RandomSampler(range(3), num_samples=6)), sorted(U.SubsetRandomSampler([4, 2])), list(U.WeightedRandomSampler([0, 1], 3)), sorted(int(n) for part in U.DataLoader(range(5), 2, True) for n in part), issubclass(U.BatchSampler, U.Sampler), issubclass(U.Subset, U.Dataset)
class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(np.ones((3, 2)))\
list(torch.utils.data.DataLoader(Stream(), 2)), list(torch.utils.data.DataLoader(Stream(), None))
D = torch.distributions; [(m.log_prob(p(3)), m.entropy(), m.mean, m.variance, m.stddev + 0, m.rsample((4,)).shape, m.batch_shape, isinstance(m, D.Distribution)) for m in (D.Normal(x(3), p(1)), D.LogNormal(x(3), 2), D.Laplace(0, p(3)), D.Uniform(-p(3), 1), D.Exponential(p(3)), D.Independent(D.Normal(x(2, 3), 1), 1))], D.Normal(0, 2).icdf(p(2)), D.Normal(0, 2).cdf(x(2)), fails(lambda: D.Normal(0, -1)) is None
D = torch.distributions; [(m.log_prob(c([1., 0, 0])), m.mean, m.variance, m.sample((4,)).shape, str(m.sample().dtype)) for m in (D.Bernoulli(p(3)), D.Bernoulli(logits=x(3)), D.Poisson(p(3)), D.Multinomial(1, p(2, 3)), D.OneHotCategorical(logits=x(3)))], [(m.log_prob(c([1, 0])), m.entropy(), m.probs, m.logits, m.sample((3,)).shape) for m in (D.Categorical(p(2, 3)), D.Categorical(logits=x(3)))]
D = torch.distributions; [D.kl_divergence(make(), make()) for make in (lambda: D.Normal(x(2), p(2)), lambda: D.Bernoulli(p(2)), lambda: D.Categorical(p(2, 3)), lambda: D.Independent(D.Normal(x(2), p(2)), 1))]
F.mse_loss(x(3, 1), x(3)), nn.L1Loss()(input=x(2), target=d(2)), F.softmax(x(2, 3, 2)), nn.Linear(2, 2, dtype=torch.double, device=torch.device("cpu")).weight.dtype, run(nn.DataParallel(nn.Linear(2, 1)), input=x(2)), isinstance(nn.TransformerEncoderLayer(2, 1, 2).linear1, nn.Linear), isinstance(nn.BatchNorm1d(2), nn.modules.batchnorm._BatchNorm), isinstance(nn.GRU(1, 1), nn.RNNBase), isinstance(nn.Linear(1, 1).bias, nn.parameter.Parameter)
a = k(2); w = nn.Parameter(a); a += 1; m = nn.Module(); m.w, m.t = w, x(2); m._modules["0"] = nn.ReLU(); w, list(m.state_dict()), list(m._modules), next(m.parameters()) is w, str(m.load_state_dict(m.state_dict())), fails(lambda: m.load_state_dict({})), m.to("cpu", torch.half).w.dtype
"""

DECOMPOSITIONS = r"""
L = torch.linalg; a = d(3, 3); s = a @ a.T + 1; L.det(a), L.inv(a), L.slogdet(a), L.cholesky(s), L.solve(a, d(3)), L.solve(d(2, 3, 3), d(2, 3)), L.pinv(d(3, 2)), L.matrix_rank(a), L.matrix_power(a, -2), L.svdvals(a), L.eigvalsh(s), L.cond(a), L.lstsq(d(4, 2), d(4, 1)).solution, L.solve_triangular(s, d(3, 1), upper=True), fails(lambda: L.inv(a * 0)), issubclass(L.LinAlgError, RuntimeError)
L = torch.linalg; a = d(3, 3); s = a @ a.T; u, w, vh = L.svd(d(3, 2), False); q, r = L.qr(a); u.abs(), w, vh.abs(), q.abs(), r.abs(), L.eigh(s).eigenvectors.abs(), L.eig(s.detach()).eigenvalues.sum(), L.eigvals(a.detach()).sum(), torch.svd(a).V.abs(), a.det(), a.inverse(), a.pinverse(), a.matrix_power(2), a.slogdet(), s.logdet(), torch.cholesky_solve(d(3, 1), L.cholesky(s))
L = torch.linalg; a = x(3, 3); L.norm(a), L.norm(a, 1), L.norm(a, dim=1), L.vector_norm(a, 1, 0, True), L.matrix_norm(a, 2), L.cross(a, a.T), L.diagonal(a), L.matmul(a, a), L.multi_dot([a, a, a]), L.vecdot(a, a)
D = torch.distributions; m, n = (D.MultivariateNormal(d(2), a @ a.T) for a in (d(2, 2), d(2, 2))); m.log_prob(d(3, 2)), m.entropy(), m.variance, m.covariance_matrix, m.rsample((3,)).shape, D.kl_divergence(m, n)
"""


def _calls(in_place):
    def forms(name, arguments):
        yield f"torch.{name}({arguments}), torch.Tensor.{name}({arguments})"

    for name in OF_FLOATS.split():
        yield from forms(name, "p(3)")
        yield f"torch.{name}(i(2, 3) + {int(name in ('digamma', 'lgamma'))})"
    for name in OF_TWO.split():
        yield from forms(name, "p(2, 3), p(3)" if "floor" not in name else "k(2, 3), k(3)")
        yield f"torch.{name}(i(4, 3) + 1, other=i(4, 1) + 1), torch.{name}(i(4, 3), k(3))".replace(
            "other=", "exponent=" if name == "pow" else "other="
        )
    for name in OF_BITS.split():
        yield from forms(name, "i(9, 3), i(3, 3)")
    for name in REDUCTIONS.split():
        yield f"x(3, 4).{name}(1), torch.{name}(x(3, 4), dim=0, keepdim=True)"
        yield from forms(name, "x(3, 4)") if name != "logsumexp" else ()
    for line in BOTH.strip().splitlines():
        names, arguments = line.split("|")
        for name in names.split():
            yield from forms(name, arguments)
    for name in (*OF_FLOATS.split(), *OF_TWO.split()):
        if name in in_place:
            other = "k(3)" * (name in OF_TWO.split())
            yield f"a = p(3).detach(); a.{name}_({other}) is a, a"


def tensor_cases(in_place):
    return (*_calls(in_place), *cases_in(CASES), *cases_in(DECOMPOSITIONS))
