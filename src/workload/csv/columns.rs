//! The columns of each kind of table.

/// A column's name, and the other names for it, as a header's `normalise` leaves them.
type Column = (&'static str, &'static str);

const COMMON: &[Column] = &[("count", "count calls callcount numcalls"), ("dtype", "dtype datatype")];

const PRODUCTS: &[Column] = &[
    ("m", "m"),
    ("n", "n"),
    ("k", "k"),
    ("trans_a", "transa transposea transposeda atranspose atransposed opa at ta"),
    ("trans_b", "transb transposeb transposedb btranspose btransposed opb bt tb"),
    ("batch", "batch batches batchcount batchsize"),
    ("lda", "lda"),
    ("ldb", "ldb"),
    ("ldc", "ldc"),
];

const CONVOLUTIONS: &[Column] = &[
    ("n", "n batch batchsize"),
    ("c", "c channels inchannels inputchannels cin ic"),
    ("h", "h height inh inheight inputh inputheight hin ih"),
    ("w", "w width inw inwidth inputw inputwidth win iw"),
    ("k", "k filters outchannels outputchannels cout oc"),
    ("filter", "filter filtersize kernel kernelsize"),
    ("filter_h", "filterh filterheight kernelh kernelheight r kh fh"),
    ("filter_w", "filterw filterwidth kernelw kernelwidth s kw fw"),
    ("pad", "pad pads padding"),
    ("pad_h", "padh paddingh padheight hpad pady ph"),
    ("pad_w", "padw paddingw padwidth wpad padx pw"),
    ("pad_top", "padtop paddingtop"),
    ("pad_left", "padleft paddingleft"),
    ("pad_bottom", "padbottom paddingbottom"),
    ("pad_right", "padright paddingright"),
    ("stride", "stride strides"),
    ("stride_h", "strideh strideheight hstride verticalstride stridey sh u"),
    ("stride_w", "stridew stridewidth wstride horizontalstride stridex sw v"),
    ("dilation", "dilation dilations"),
    ("dilation_h", "dilationh dilationheight hdilation dilationy dilh dh"),
    ("dilation_w", "dilationw dilationwidth wdilation dilationx dilw dw"),
    ("groups", "groups group groupcount numgroups g"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Convolutions,
    Products,
}

impl Kind {
    pub fn columns(self) -> impl Iterator<Item = Column> {
        if self == Self::Products { PRODUCTS } else { CONVOLUTIONS }.iter().chain(COMMON).copied()
    }

    pub fn required(self) -> &'static [&'static str] {
        if self == Self::Products { &["m", "n", "k"] } else { &["n", "c", "h", "w", "k", "filter_h", "filter_w"] }
    }

    /// Whether a line has enough of their names to be worth splitting, which most of a log has not.
    pub fn is_mentioned(self, text: &str) -> bool {
        let telling: &[&str] = if self == Self::Products { self.required() } else { &["h", "w"] };
        let mentions = |(_, names): &Column| {
            let mut words = text.split(|c: char| !c.is_alphanumeric());
            words.any(|word| names.split(' ').any(|name| name.eq_ignore_ascii_case(word)))
        };
        self.columns().filter(|(name, _)| telling.contains(name)).filter(mentions).count() >= 2
    }

    /// Whether to ignore a column of this unknown name would likely give the wrong problem.
    pub fn cannot_ignore(self, name: &str) -> bool {
        self == Self::Convolutions && ["pad", "stride", "dilat"].iter().any(|part| name.contains(part))
    }
}

/// The columns that can give a value, the most specific first: `pad_top`, then `pad_h`, then `pad`.
pub fn sources(name: &'static str) -> impl Iterator<Item = &'static str> {
    let axis = match name {
        "pad_top" | "pad_bottom" => Some("pad_h"),
        "pad_left" | "pad_right" => Some("pad_w"),
        _ => None,
    };
    [name].into_iter().chain(axis).chain(name.split_once('_').map(|(both, _)| both))
}
