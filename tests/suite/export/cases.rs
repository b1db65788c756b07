//! Problems and configs that between them reach every part of the kernels. An empty config leaves the choice open.

/// Every target has these.
pub const PORTABLE: &[(&str, &str)] = &[
    ("gemm 67x45x33", ""),
    ("gemm 70x66x41:tn:b3", "tiled:tile_m=32,tile_n=32,thread_m=2,stages=2,slices=2,band=2,walk=1,fma=1"),
    ("gemm 1x100x300:nt", "tiled:tile_m=1,tile_n=8,thread_m=1,thread_n=1,slices=8,stages=0"),
    ("gemm 40x36x1500 bias=n residual=mn expr=gelu(x)", "tiled:tile_m=32,tile_n=32,wave=2"),
    ("gemm 72x9x24 dtype=f16 bias=m expr=relu(x)", "tiled:swap=1,tile_m=16,tile_n=32"),
    ("gemm 33x20x24:nt dtype=f16 out=f32", ""),
    ("conv2d 2x6x11x9:8x3x2 stride=2x1 pad=1x0x2x1 dilation=1x2 groups=2 bias residual expr=silu(x)", "tiled"),
    ("conv2d 3x8x6x6:12x1x1", "tiled"),
    ("conv2d 2x6x13x10:6x3x3 pad=1 groups=3 bias residual", "direct"),
    ("conv3d 2x8x4x5x6:12x2x3x2 stride=1x2x1 pad=1x1x0 groups=2 channels_last bias residual", "tiled"),
    ("conv3d 2x3x4x5x6:5x3x1x2 pad=1x0x0x0x1x1 dilation=1x1x2", "tiled"),
    ("conv3d 2x6x4x7x5:6x2x3x3 pad=1 groups=3 channels_last bias residual", "direct"),
    ("map 37x52 x>y?tanh(x)*erf(y):log1p(abs(z))-expm1(x)/(2+sin(y)) in=ij/j/ji", ""),
    ("map 1003 pow(abs(x),1.5)+rsqrt(1+x*x)+max(floor(x),round(x))+min(x,1e30*1e30)", ""),
    ("map 9x20 softplus(x)+y in=ij/i dtype=f16", ""),
    ("map 19x21 x in=ji dtype=i32", ""),
    ("reduce 7x300 max axes=1", ""),
    ("reduce 6x50x12 mean axes=1 dtype=f16", ""),
    ("reduce 100000 sum", ""),
    ("reduce 5000x8 min axes=0 dtype=i32", "tree:group=32,team=4,span=2"),
    ("reduce 3x4x5x6 product axes=0x2 dtype=u32", ""),
];

/// All but WGSL have these.
pub const BEYOND_WGSL: &[(&str, &str)] = &[
    ("gemm 70x24x40:nt groups=5 bias=n", "tiled:tile_m=16,tile_n=16"),
    ("gemm 36x40x28:nt dtype=c32", "tiled"),
    ("gemm 35x17x29 dtype=c64", ""),
    ("gemm 48x40x32 dtype=bf16 bias=n expr=max(x,0)", "tiled"),
    ("gemm 65x33x17 dtype=f64 expr=tanh(x)", "tiled"),
    ("gemm 45x38x70:tn dtype=f64 precision=split bias=n", "ozaki-tiled"),
    ("gemm 3x70x512:nt b=q5_k bias=n", "qgemv"),
    ("gemm 40x33x96:nt dtype=f16 b=iq4_nl", "tiled"),
    ("gemm 33x20x70:nt dtype=i8 out=f32 scale_a=m scale_b=n zero_point_a=1", ""),
    ("gemm 33x20x70 dtype=e4m3 b=e5m2 out=bf16 scale_b=1", ""),
    ("conv2d 2x8x12x12:16x3x3 pad=1 winograd bias", "winograd"),
    ("conv2d 2x8x11x10:16x5x5 pad=2 winograd", "winograd"),
    ("map 1000 exp(x)*cos(y)+sqrt(abs(x))+ceil(y) dtype=f64", ""),
    ("map 19x21 x in=ji dtype=c64", ""),
    ("reduce 33x64 any axes=1 dtype=bool", ""),
];

/// Only OpenCL has these.
pub const ONLY_OPENCL: &[(&str, &str)] = &[
    ("rows 9x40 rms_norm weight rope=16 scatter to=f16", ""),
    ("attention 5x70x32 heads=4/2 mask dtype=f16", "flash"),
    ("sort 2x70 groups=9", "ranks"),
];

/// The tensor cores, and the kernels that need much local memory.
pub const HOPPER: &[(&str, &str)] = &[
    ("gemm 520x264x328 dtype=f16", "wgmma"),
    ("gemm 257x131x3001:tn dtype=bf16 bias=n residual=mn expr=gelu(x)", "wgmma"),
    ("gemm 500x264x328 dtype=f16 bias=n residual=mn", "wgmma:swap=1,tile_n=176"),
    ("gemm 256x256x256:nt precision=tf32", "wgmma"),
    ("gemm 200x136x264 precision=split", "wgmma"),
    ("gemm 40x264x520:nt precision=split", "wgmma:swap=1,tile_n=48,stream_a=1"),
    ("gemm 200x136x264 precision=split bias=n", "f16x3"),
    ("gemm 200x136x264 precision=split kept", "f16x3"),
    ("gemm 130x270x300:cn dtype=c64 precision=split", "ozaki-wgmma"),
    ("gemm 136x200x4096:tt dtype=f16", "mma"),
    ("gemm 130x70x99 precision=split", "mma"),
    ("gemm 128x128x64 precision=tf32", "mma"),
    ("gemm 130x70x99 dtype=f64", "mma"),
    ("gemm 130x70x99:cn dtype=c64", "mma"),
    ("conv2d 2x16x14x14:32x3x3 pad=1 dtype=f16 bias expr=relu(x)", "mma"),
    ("conv2d 2x3x14x14:32x3x3 pad=1 channels_last dtype=f16 bias", "mma"),
    ("gemm 300x72x128:nt groups=5 dtype=f16 bias=n", "mma"),
    ("gemm 90x200x1024:nt groups=5 dtype=f16 b=q4_k", "qwgmma"),
    ("gemm 5x200x1024:nt dtype=bf16 b=q4_k bias=n", "qmma"),
    ("gemm 150x200x1024:nt dtype=f16 b=q6_k", "qwgmma"),
    ("gemm 260x264x336:nt dtype=i8 out=bf16 scale_a=m zero_point_b=n", "wgmma"),
    ("gemm 130x70x99 dtype=i8", "mma"),
    ("gemm 260x264x336:nt dtype=e4m3 scale_a=1 scale_b=n", "wgmma"),
    ("gemm 1023x1023x1023", ""),
    ("gemm 2048x2048x2048 dtype=f16", ""),
];

/// Their text takes a `dtype` at the `{}`.
pub const GRADIENTS: &[&str] = &[
    "gemm 9x14x11:tn {}",
    "gemm 12x8x10:b3 {} bias=n residual=mn expr=tanh(x+bias)*residual",
    "conv2d 2x4x9x8:6x3x2 stride=2x1 pad=1 groups=2 {} bias residual expr=silu(x)",
    "conv2d 1x2x7x7:3x1x1 stride=2 {}",
    "conv3d 1x2x3x4x5:3x2x1x2 stride=1x1x2 channels_last {} bias",
    "map 6x10 sin(x)*y+z in=ij/j/ji {}",
    "reduce 5x7x3 max axes=1 {}",
    "reduce 6x4 mean axes=0 {}",
];
