"""Cases for every public class and function of `nn` and `optim`. See `differential.py`."""

from pytorch.differential import cases_in

EDGES = "v([-30., -6, -3, -1, -0.5, 0, 0.5, 1, 3, 6, 30])"
ACTIVATIONS = """ReLU relu;ReLU6 relu6;LeakyReLU leaky_relu 0.2;ELU elu 0.5;CELU celu 0.5;SELU selu
GELU gelu;SiLU silu;Mish mish;Sigmoid sigmoid;Tanh tanh;Softplus softplus 2,1;Softsign softsign
Hardtanh hardtanh -0.5,3;Hardsigmoid hardsigmoid;Hardswish hardswish;LogSigmoid logsigmoid
Tanhshrink tanhshrink;Hardshrink hardshrink 1;Softshrink softshrink 1;Softmax softmax 0
Softmin softmin 0;LogSoftmax log_softmax 0"""

# A module, its function, their inputs, and then the arguments that both take, in order.
PAIRS = """
Threshold|threshold|v([0., 0.5, 1])|0.5, 7
GLU|glu|x(4, 3)|0
PixelShuffle|pixel_shuffle|x(2, 8, 2, 3)|2
PixelUnshuffle|pixel_unshuffle|x(2, 2, 4, 6)|2
Unfold|unfold|x(2, 2, 6, 7)|(2, 3), 2, 1, (2, 1)
Fold|fold|x(2, 8, 9)|(4, 5), 2, 1, 1, 2
LocalResponseNorm|local_response_norm|x(2, 5, 3, 2)|2, 0.5, 0.6, 2
CosineSimilarity|cosine_similarity|x(3, 4), v([[0., 0, 0, 0]])|1, 1e-3
PairwiseDistance|pairwise_distance|x(3, 4), x(3, 4)|1, 1e-3, True
AvgPool1d|avg_pool1d|x(2, 2, 7)|3, 2, 1, True, False
AvgPool2d|avg_pool2d|x(2, 2, 6, 7)|3, 2, 1, True, False
AvgPool2d|avg_pool2d|x(2, 6, 7)|3, 2, 1, True, False, 5
AvgPool3d|avg_pool3d|x(1, 2, 4, 5, 4)|2, None, 0, True
AdaptiveAvgPool1d|adaptive_avg_pool1d|x(2, 2, 7)|3
AdaptiveAvgPool2d|adaptive_avg_pool2d|x(2, 6, 7)|(None, 4)
AdaptiveAvgPool3d|adaptive_avg_pool3d|x(1, 2, 4, 5, 4)|1
AdaptiveMaxPool1d|adaptive_max_pool1d|v([[[1., 1, 1, 0, 0]]])|2
AdaptiveMaxPool2d|adaptive_max_pool2d|x(2, 2, 6, 7)|(4, 3), True
AdaptiveMaxPool2d|adaptive_max_pool2d|k(2, 2, 6, 7)|(3, 3)
AdaptiveMaxPool3d|adaptive_max_pool3d|v(np.ones((2, 4, 5, 4)))|2, True
MaxPool1d|max_pool1d|v([[[1., 1, 1, 0, 0]]])|2
MaxPool2d|max_pool2d|x(2, 2, 5, 5)|2, 2, 0, 1, True
MaxPool2d|max_pool2d|x(2, 2, 7, 6)|3, 2, 1, 1, False, True
MaxPool3d|max_pool3d|x(2, 5, 5, 5)|2, 1, 0, 2, True, True
Upsample|interpolate|x(1, 2, 4, 5)|None, 1.7, 'bilinear', False, True
Dropout|dropout|x(2, 3)|1.0
Dropout1d|dropout1d|x(2, 3)|1.0
Dropout2d|dropout2d|x(2, 3, 2, 2)|0.0
Dropout3d|dropout3d|x(2, 3, 2, 2)|1.0
"""

LABELS, SIGNS = "c([0, 2, 1, 2])", "c([1., -1, 1, -1])"
TIES = "v([0., 1, -1, 0.5, inf, -inf, 2]), v([0., 0, 0, 0, 0, 0, 2])"
MASKED = "v([[0., -inf, 1], [2, 2, 2], [-inf, 1e4, -1e4], [1, 2, 3]])"
# A loss, its function, the arguments in order, and inputs: ordinary ones, then those at the edges.
LOSSES = f"""
MSELoss|mse_loss|False|x(2, 3), x(2, 3)|{TIES}|x(0), x(0)
L1Loss|l1_loss|None, False|x(2, 3), x(2, 3)|{TIES}
HuberLoss|huber_loss|'sum', 0.5|x(2, 3), x(2, 3)|{TIES}
SmoothL1Loss|smooth_l1_loss|None, None, 'sum', 0.5|x(2, 3), x(2, 3)|{TIES}
SmoothL1Loss|smooth_l1_loss|None, None, 'none', 0|{TIES}
BCELoss|binary_cross_entropy|c([1., 2, 0, 1]), False|p(4), p(4)|v([0., 0, 1, 1]), c([0., 1, 0, 1])|v([1e-20, 1e-8, 0, 1]), c([1, 1, 0.3, 0.3])
BCEWithLogitsLoss|binary_cross_entropy_with_logits|c([1., 2, 0, 1]), None, None, 'sum', c([3.])|x(4), p(4)|v([0., 200, -200, 0]), v([0., 0, 1, 1])|v([inf, inf, -inf, -inf]), c([0., 1, 0, 1])
KLDivLoss|kl_div|None, None, 'batchmean'|x(2, 3), p(2, 3)|v([[0., -1, -inf, -inf]]), c([[0., 1, 0, 0.5]])
KLDivLoss|kl_div|None, None, 'sum', True|x(2, 3), p(2, 3)
NLLLoss|nll_loss|c([1., 0, 2]), None, 0|x(4, 3), {LABELS}|x(2, 3, 2), i(3, 2, 2)|{MASKED}, {LABELS}|x(2, 3), c([0, 0])|x(3), c(2)
CrossEntropyLoss|cross_entropy|c([1., 0, 2]), None, 0, None, 'mean', 0.1|x(4, 3), {LABELS}|x(2, 3, 2), i(3, 2, 2)|{MASKED}, {LABELS}|x(2, 3), c([0, 0])
CrossEntropyLoss|cross_entropy|c([1., 0, 2]), None, -100, None, 'mean', 0.1|x(4, 3), p(4, 3)|x(2, 3), c([-100, -100])|{MASKED}, c([0, -100, -100, 1])|x(0, 3), i(3, 0)|x(3), c(2)
CrossEntropyLoss|cross_entropy|c([1., 3, 2])|{MASKED}, c([0, -100, -100, 1])|x(2, 3), c([-100, -100])|v([[-inf, -inf, -inf], [1, 2, 3]]), c([-100, 1])
PoissonNLLLoss|poisson_nll_loss|False, True, None, 1e-3|p(4), c([0., 1, 2, 5])|v([0., 0]), c([0., 2])
GaussianNLLLoss|gaussian_nll_loss||x(4, 2), x(4, 2), p(4)|x(2), x(2), v([0., 1e-9])
HingeEmbeddingLoss|hinge_embedding_loss|0.5|x(4), {SIGNS}|v([0., 0.5, inf, 1]), {SIGNS}
SoftMarginLoss|soft_margin_loss|False|x(4), {SIGNS}|v([0., 30, inf, -inf]), {SIGNS}
MultiLabelSoftMarginLoss|multilabel_soft_margin_loss|c([1., 2, 3])|x(2, 3), p(2, 3)
MultiMarginLoss|multi_margin_loss|2, 0.5, c([1., 2, 3])|x(4, 3), {LABELS}|v([[1., 0, 0.5]]), c([0])
MarginRankingLoss|margin_ranking_loss|0.5|x(4), x(4), {SIGNS}|v([0.5, 0, 0, inf]), v([0., 0.5, 0, 0]), {SIGNS}
CosineEmbeddingLoss|cosine_embedding_loss|0.2|x(4, 3), x(4, 3), {SIGNS}|v([[0., 0], [1, 0]]), v([[1., 1], [0, 1]]), c([1, -1])
TripletMarginLoss|triplet_margin_loss|2.0, 1, 1e-4, True|x(4, 3), x(4, 3), x(4, 3)|v([[1., 2]]), v([[1., 2]]), v([[1., 2]])
"""  # noqa: E501

MODULES = r"""
run(nn.Linear(3, 2, False), x(4, 3)), run(nn.Linear(3, 2), x(3)), F.linear(x(2, 3), x(4, 3), x(4))
run(nn.Bilinear(3, 2, 4), x(5, 3), x(5, 2)), F.bilinear(x(3), x(2), x(4, 3, 2))
run(nn.PReLU(3, 0.1), x(2, 3, 2)), nn.PReLU(2, 0.1).weight, F.prelu(x(4), x(1))
run(nn.Embedding(5, 2, -1, 0.3, 1.0, True), c([[4, 1, 1], [0, 2, 1]]))
run(nn.Embedding(5, 2, 1), i(5, 7)), nn.Embedding(3, 2, -1).weight[2], F.one_hot(i(3, 4), 5)
nn.Embedding.from_pretrained(k(3, 2))(c([2])), F.embedding(i(4, 2, 2), x(4, 3), 0)
run(nn.EmbeddingBag(5, 2, padding_idx=1), c([4, 1, 0, 2, 1, 3]), c([0, 2, 2]))
F.embedding_bag(i(5, 3, 4), x(5, 2), mode="sum", per_sample_weights=x(3, 4))
F.embedding_bag(i(5, 6), x(5, 2), c([0, 2, 6]), include_last_offset=True)
run(nn.Conv1d(2, 4, 3, 2, 1, 2, 2, True, "reflect"), x(2, 2, 9))
run(nn.Conv2d(2, 3, (2, 3), 1, "same", 1, 1, False, "circular"), x(2, 5, 5))
run(nn.Conv3d(1, 2, 2, 1, 1), x(1, 1, 3, 3, 3)), run(nn.Conv2d(1, 1, 2, padding="same"), x(1, 3, 3))
fix(nn.Conv2d(2, 2, 3), stride=(2, 1), padding=(1, 0), dilation=(1, 2))(x(1, 2, 6, 6))
run(nn.ConvTranspose1d(2, 4, 3, 2, 1, 1, 2, True, 2), x(2, 2, 4))
run(nn.ConvTranspose2d(2, 1, 3, 2), x(1, 2, 3, 3), (8, 7))
run(nn.ConvTranspose3d(1, 2, 2), x(1, 2, 2, 2))
F.conv1d(x(1, 2, 7), x(2, 1, 2), x(2), 2, 1, 2, 2), F.conv2d(x(1, 3, 3), x(2, 1, 2, 2))
F.conv3d(x(1, 1, 3, 3, 3), x(1, 1, 2, 2, 2)), F.conv_transpose3d(x(1, 2, 2, 2), x(1, 1, 2, 2, 2))
F.conv_transpose1d(x(1, 2, 3), x(2, 1, 2), x(2), 2, 1, 1, 2, 3)
F.conv_transpose2d(x(1, 2, 2), x(1, 1, 2, 2))
run(nn.BatchNorm1d(3, 1e-3, None), x(4, 3)), run(nn.BatchNorm2d(2).eval(), x(2, 2, 3, 3))
run(nn.BatchNorm3d(2, 1e-3, 0.3, False, False).eval(), x(2, 2, 2, 2, 2))
m = fix(nn.BatchNorm1d(3, bias=False), track_running_stats=False); m(x(4, 3)), m.state_dict()
m = fix(nn.BatchNorm1d(3), running_mean=None, running_var=None).eval(); m(x(4, 3))
m = fix(nn.BatchNorm1d(3), momentum=0.5, eps=0.1); m(x(4, 3)), m.state_dict()
m = fix(nn.BatchNorm1d(3)); m.reset_parameters(); m.state_dict()
run(nn.InstanceNorm1d(2, 1e-3, 0.3, True, True), x(3, 2, 4)), run(nn.InstanceNorm2d(2), x(2, 3, 3))
run(nn.InstanceNorm3d(2, track_running_stats=True).eval(), x(1, 2, 2, 2, 2))
run(nn.LayerNorm((2, 3), 1e-2, True, False), x(4, 2, 3)), run(nn.RMSNorm(3), x(2, 3))
run(nn.GroupNorm(2, 4, 1e-2), x(2, 4, 3)), F.group_norm(x(2, 4, 3), 2, x(4), x(4), 0.1)
F.layer_norm(x(2, 3), [3], x(3), x(3), 0.1), F.rms_norm(x(2, 3), [3], x(3), 0.1)
m, s = k(3), abs(k(3)); F.batch_norm(x(4, 3), m, s, x(3), x(3), True, 0.3, 0.1), m, s
F.instance_norm(x(2, 3, 4), None, None, x(3), x(3), True, 0.1, 0.1)
F.normalize(x(2, 3), 1, 0), F.normalize(v([[0., 0], [3, 4]])), F.normalize(v([[2., 2, 1]]), inf)
run(nn.RNN(3, 2, 2, "relu", True, True, 0.0, True), x(2, 4, 3), x(4, 2, 2))
run(nn.GRU(3, 2, 2, False), x(4, 3)), run(nn.GRU(3, 2, bidirectional=True), x(4, 2, 3))
run(nn.LSTM(3, 2, 2, True, False, 1.0, True), x(4, 2, 3), (x(4, 2, 2), x(4, 2, 2)))
fix(nn.LSTM(3, 2), batch_first=True)(x(4, 2, 3))
run(nn.RNNCell(3, 2, True, "relu"), x(4, 3)), run(nn.GRUCell(3, 2), x(3), x(2))
run(nn.LSTMCell(3, 2, False), x(4, 3), (x(4, 2), x(4, 2)))
R = nn.utils.rnn; s = R.pack_padded_sequence(x(3, 4, 2), c([2, 4, 1]), True, False)\
y, h = fix(nn.LSTM(2, 3, 2, bidirectional=True))(s, (x(4, 3, 3), x(4, 3, 3)))\
s, isinstance(y, R.PackedSequence), R.pad_packed_sequence(y, True, -1.0, 5), h
R = nn.utils.rnn; s = R.pack_sequence([x(3, 2), x(1, 2)]); y, h = fix(nn.GRU(2, 2))(s)\
R.unpack_sequence(y), h, R.pad_sequence([x(1), x(3)], True, 7.0, "left")
nn.utils.rnn.unpad_sequence(k(3, 2), c([1, 3]))
run(nn.MultiheadAttention(4, 2, 0.0, True, True, True, 3, 5, True), x(2, 3, 4), x(2, 2, 3), x(2, 2, 5), c([[False, True], [False, False]]))
q = x(3, 2, 4); run(nn.MultiheadAttention(4, 2), q, q, q, None, True, k(4, 3, 3), False)
q = x(3, 4); run(nn.MultiheadAttention(4, 2), q, q, q, None, False, c(np.triu(np.ones((3, 3)), 1) > 0), True, True)
F.scaled_dot_product_attention(x(1, 2, 3, 4), x(1, 2, 5, 4), x(1, 2, 5, 2), None, 0.0, True)
F.scaled_dot_product_attention(x(4, 2, 4), x(2, 2, 4), x(2, 2, 2), c([[False, False], [True, False]]), scale=0.3, enable_gqa=True)
run(nn.TransformerEncoderLayer(4, 2, 6, 0.0, "gelu", 1e-3, True, True, False), x(2, 3, 4), k(3, 3))
m = fix(nn.TransformerEncoderLayer(4, 2, 6, 0.5)); m.self_attn.dropout = 0.0\
m.dropout.p, m.dropout1.p, m.dropout2.p = 0.0, 1.0, 0.0\
m(x(3, 2, 4)), [name for name, _ in m.named_modules()]
m = nn.TransformerDecoderLayer(4, 2, 6, 0.0); run(m, x(3, 2, 4), x(5, 2, 4)), [name for name, _ in m.named_children()]
run(nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 6, 0.0), 2, nn.LayerNorm(4), False), x(3, 2, 4))
run(nn.TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 6, 0.0), 2), x(3, 2, 4), x(5, 2, 4), k(3, 3), k(3, 5))
run(nn.Transformer(4, 2, 1, 1, 6, 0.0), x(5, 2, 4), x(3, 2, 4), None, nn.Transformer.generate_square_subsequent_mask(3))
nn.Identity(3, a=1)(x(2)), nn.Flatten(0, 1)(x(2, 3, 2)), nn.Unflatten(1, (2, -1))(x(2, 6))
nn.UpsamplingNearest2d(None, 2)(x(1, 1, 2, 3)), nn.UpsamplingBilinear2d((3, 5))(x(1, 1, 2, 3))
F.pad(x(2, 3), (1, -1, 0, 2), "constant", 7), F.pad(x(1, 2, 3), (2, 1), "replicate")
F.grid_sample(x(2, 1, 4, 4), F.affine_grid(x(2, 2, 3), (2, 1, 3, 3), True), "bilinear", "border", True)
F.grid_sample(x(1, 2, 4, 4), x(1, 2, 2, 2)), F.gumbel_softmax(c([[0., 90, 0]]), 1, True)
F.mse_loss(x(3), x(3), weight=p(3)), F.l1_loss(x(3), x(3), weight=p(3)), F.huber_loss(x(3), x(3), weight=p(3))
m = nn.MaxPool2d(2); m.kernel_size, m.ceil_mode = 3, True; m(x(1, 1, 6, 6)), m.stride
m = nn.CrossEntropyLoss(); m.weight, m.ignore_index = c([1., 2, 3]), 0; m(x(4, 3), i(3, 4)), m.state_dict()
m = nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 1)); m.insert(1, nn.Tanh()); del m[2]\
run(m + nn.Sequential(nn.ELU()), x(3, 2)), list(m[1:].state_dict()), isinstance(m, nn.ModuleList)
m = nn.ModuleList([nn.Linear(1, 1) for _ in range(3)]); m.pop(0); m.append(m[0])\
list(m[1:].state_dict()), len(list(m.children())), len(m), len(list(m.parameters())), repr(m)
m = nn.ModuleDict({"b": nn.ReLU(), "a": nn.Tanh()}); m.update([("c", nn.ELU())]); del m["b"]\
list(m), "a" in m, len(m.values()), repr(m)
m = nn.ParameterDict({"b": nn.Parameter(k(1)), "a": k(2)}); m.state_dict(), nn.ParameterList([k(1)]).state_dict()
m = nn.Module(); m.register_buffer("n", k(1)); m.inner = nn.Linear(1, 1); m.w = nn.Parameter(k(1))\
list(m.state_dict(prefix="a.")), [n for n, _ in m.named_parameters("a", False)], m.get_submodule("inner") is m.inner
m = fix(nn.Linear(2, 2)); m.register_forward_pre_hook(lambda _, a: a[0] * 2)\
m.register_forward_hook(lambda _, a, y: y + a[0]); m(x(2))
m = fix(nn.Linear(2, 2)); m(k(2)).sum().backward(); m.double(); m.weight.grad, m.bias.detach()
repr(nn.Sequential(nn.Conv2d(1, 2, 3, padding=1, bias=False), nn.BatchNorm2d(2), nn.ReLU(True), nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(), nn.LSTM(2, 3, 2), nn.Embedding(3, 2, 0), nn.LayerNorm(2), nn.GELU(), nn.Softmax(1), nn.MSELoss()))
w = [x(2), x(3)]; sum((t * t).sum() for t in w).backward()\
nn.utils.clip_grad_norm_(w, 0.5, 3), nn.utils.clip_grad_norm_(w, 0.2, "inf"), nn.utils.clip_grad_value_(w, 0.1), [t.grad for t in w]
w = [k(2, 2), k(3)]; u = nn.utils.parameters_to_vector(w); nn.utils.vector_to_parameters(u * 2, w); u, w
I = nn.init; I.constant_(k(2), 3), I.zeros_(k(2)), I.ones_(k(2)), I.eye_(k(2, 3)), I.dirac_(k(4, 3, 3), 2)
w = nn.init.orthogonal_(k(3, 2, 4), 2).reshape(3, 8); u = nn.init.orthogonal_(k(5, 2)); w @ w.T, u.T @ u
[nn.init.calculate_gain(n, 0.2) for n in "conv_transpose2d tanh relu leaky_relu selu".split()]
"""  # noqa: E501

RANDOM_FILLS = """uniform_(w, -1, 2);normal_(w, 1, 0.5);trunc_normal_(w, 0.2, 0.5, 0, 1)
xavier_uniform_(w, 6);xavier_normal_(w, 5);kaiming_uniform_(w, 0.5, 'fan_out')
kaiming_normal_(w, 0, 'fan_in', 'tanh')"""

OPTIMIZERS = r"""
train(lambda w: optim.SGD(w, 0.02, 0.9, 0.1, 0.01)), train(optim.SGD)
train(lambda w: optim.SGD(w, 0.001, 0.9, 0, 0.01, True, maximize=True))
train(lambda w: optim.SGD(w, 0.02), {2: {"momentum": 0.9, "dampening": 0.3}})
train(lambda w: optim.SGD(w, 0.02, 0.9), {1: {"momentum": 0}, 4: {"momentum": 0.5}})
train(lambda w: optim.SGD(w, 0.02, 0.9), weight=z(3))
train(lambda w: optim.Adam(w, 0.1, (0.8, 0.5), 1e-3, 0.1, True)), train(optim.Adam)
train(lambda w: optim.Adam(w, 0.1, weight_decay=0.1, maximize=True, decoupled_weight_decay=True))
train(lambda w: optim.Adam(w, 0.1), {1: {"betas": (0.5, 0.6), "eps": 0.1, "weight_decay": 0.2}})
train(lambda w: optim.Adam(w, 0.1, weight_decay=0.1), weight=z(3))
train(lambda w: optim.AdamW(w, 0.1, (0.8, 0.5), 1e-3, 0.1, True), weight=z(2, 2)), train(optim.AdamW)
train(lambda w: optim.RMSprop(w, 0.02, 0.9, 1e-3, 0.1, 0.5, True)), train(optim.RMSprop, weight=x(2))
train(lambda w: optim.Adagrad(w, 0.1, 0.2, 0.1, 0.5, 1e-3)), train(optim.Adagrad)
train(lambda w: optim.Adadelta(w, 0.5, 0.8, 1e-3, 0.1, maximize=True)), train(optim.Adadelta)
train(lambda w: optim.Adamax(w, 0.1, (0.8, 0.5), 1e-3, 0.1)), train(optim.Adamax)
train(lambda w: optim.LBFGS(w, 0.3, 3, None, 1e-7, 1e-9, 2), steps=4)
train(lambda w: optim.LBFGS(w, 1, 3, 30, line_search_fn="strong_wolfe"), steps=2)
train(lambda w: optim.LBFGS(w, 30, 4, line_search_fn="strong_wolfe"), steps=2)
train(lambda w: optim.LBFGS(w, 0.001, 2, 30, line_search_fn="strong_wolfe"), steps=2)
class Sign(optim.Optimizer):
    def __init__(self, params, lr=0.1):
        super().__init__(params, {"lr": lr})
    def step(self, closure):
        closure()
        for group in self.param_groups:
            for w in group["params"]:
                state = self.state[w]
                state["sum"] = state.get("sum", 0) + w.grad
                w.data.add_(state["sum"] / abs(state["sum"]), alpha=-group["lr"])\
train(Sign)
rates(lambda o: S.StepLR(o, 3, 0.5)), rates(lambda o: S.MultiStepLR(o, [0, 2, 2, 7], 0.5))
rates(lambda o: S.ExponentialLR(o, 0.9)), rates(lambda o: S.PolynomialLR(o, 8, 2))
rates(lambda o: S.LinearLR(o, 0.1, 0.8, 6)), rates(S.LinearLR), rates(S.ConstantLR)
rates(lambda o: S.LambdaLR(o, lambda n: 1 / (n + 2))), rates(lambda o: S.MultiplicativeLR(o, lambda n: 0.9))
rates(lambda o: S.CosineAnnealingLR(o, 4, 0.1)), rates(lambda o: S.CosineAnnealingWarmRestarts(o, 3, 2, 0.1))
rates(lambda o: S.CyclicLR(o, 0.1, [1, 2], 2, 3, "triangular2")), rates(lambda o: S.CyclicLR(o, 0.1, 1, 2, None, "exp_range", 0.9))
rates(lambda o: S.OneCycleLR(o, [1, 2], 12)), rates(lambda o: S.OneCycleLR(o, 1, None, 4, 4, 0.25, "linear", three_phase=True))
rates(lambda o: S.SequentialLR(o, [S.LinearLR(o, 0.1, 1, 5), S.CosineAnnealingLR(o, 7)], [5]))
rates(lambda o: S.ChainedScheduler([S.ConstantLR(o, 0.5, 6), S.ExponentialLR(o, 0.9)]))
rates(lambda o: S.ReduceLROnPlateau(o, "max", 0.5, 1, 0.1, "rel", 1, [0.2, 0.1]), [1, 2, 2.1, 2, 2, 2, 2, 3, nan, 2, 2, 2])
rates(lambda o: S.ReduceLROnPlateau(o, patience=0, eps=0.01), [-1, -2, -1.5, -3, 0, 0, 0, 0, 0, 0, 0, 0])
class Halving(S.LRScheduler):
    def get_lr(self):
        return [rate / 2**self._step_count for rate in self.base_lrs]\
rates(Halving)
o = optim.SGD([d(1)], 1.0); s = S.ExponentialLR(o, 0.5); s.step(); s = S.ExponentialLR(o, 0.5, 0); s.step(); s.get_last_lr(), s.last_epoch
"""  # noqa: E501


def _listed(text):
    return text.replace("\n", ";").split(";")


def _layers():
    for module, function, *options in map(str.split, _listed(ACTIVATIONS)):
        for given in {"".join(options), "".join(options) if "oftm" in module else ""}:
            yield f"nn.{module}({given})({EDGES}), F.{function}({EDGES}, {given})"
    for line in PAIRS.strip().splitlines():
        module, function, inputs, given = line.split("|")
        yield f"nn.{module}({given})({inputs}), F.{function}({inputs}, {given})"
    for kind in "Zero", "Constant", "Reflection", "Replication", "Circular":
        for rank in 1, 2, 3:
            given = f"{(1, 2, 0, 1, 2, 1)[: 2 * rank]}{', 5' * (kind == 'Constant')}"
            yield f"nn.{kind}Pad{rank}d({given})(x(1, 2, *[3] * {rank}))"
    for fill in _listed(RANDOM_FILLS):
        # Over this many draws, rounding the moments hides the noise.
        moments = "w.mean(), (w * w).mean() * 2, abs(w).mean() * 2"
        rounded = f"[round(float(m) + 0.013, 1) + 0 for m in ({moments})]"
        yield f"w = c(np.zeros((400, 300))); nn.init.{fill}; {rounded}"
    yield from cases_in(MODULES)


def _resizes():
    for mode in "nearest", "nearest-exact":
        for shape in "1, 1, n", "1, 1, 2, n", "1, 4, n, 2", "1, 1, 2, 2, n":
            sizes = "((14, 46), (26, 22), (5, 10), (6, 4))"
            yield f"[F.interpolate(k({shape}), m, None, {mode!r}) for n, m in ((3, 41), (2, 82))]"
            yield f"[F.interpolate(x({shape}), m, None, {mode!r}) for n, m in {sizes}]"
            # Where a factor changes no size, PyTorch's gradient is not that of its own result.
            factors = "(1.1, 2.1, 0.7, 3, 1.7) for n in (5, 10, 30)"
            yield f"[F.interpolate(k({shape}), None, s, {mode!r}) for s in {factors}]"
    for mode, shape in ("linear", "n,"), ("bilinear", "n, 12"), ("bicubic", "n, 12"):
        for corners in False, True:
            for soft in (False, True)[: 1 + (mode != "linear")]:
                call = f"F.interpolate(x(1, 2, {shape}), m, s, {mode!r}, {corners}, None, {soft})"
                targets = "((3, None), (13, None), (None, 1.1), (None, 0.6), (None, 1.05))"
                yield f"[{call} for n in (25,) for m, s in {targets}]".replace("12", "20")
                yield f"[{call} for n in (5, 10) for m, s in {targets}]".replace("(x(", "(k(")
    yield "F.interpolate(x(1, 1, 3, 4, 12), None, 1.1, 'trilinear')"
    yield "F.interpolate(x(1, 1, 7, 8), None, 0.6, 'area')"


def _losses():
    for line in LOSSES.strip().splitlines():
        module, function, given, *all_inputs = line.split("|")
        for inputs in all_inputs:
            for options in {given, "", "reduction='none'"}:
                yield f"nn.{module}({options})({inputs}), F.{function}({inputs}, {options})"


LAYERS = (*sorted(_layers()), *_resizes())
LOSS_CASES = tuple(sorted(set(_losses())))
OPTIMIZER_CASES = tuple(cases_in(OPTIMIZERS))
ALL = (*LAYERS, *LOSS_CASES, *OPTIMIZER_CASES)
