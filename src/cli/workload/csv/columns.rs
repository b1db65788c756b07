//! The columns of each kind of table.

/// A column's canonical name, and its aliases in the form that `header::normalise` returns.
type Column = (&'static str, &'static str);

const COMMON: &[Column] = &[
    ("count", "count calls callcount numcalls ncalls occurrences"),
    ("dtype", "dtype datatype elementtype inputtype inputdtype intype indtype typein dtypein"),
    ("type", "type"),
    ("precision", "precision prec"),
    ("compute_type", "computetype"),
    ("a_type", "atype adtype typea dtypea activationdtype"),
    ("b_type", "btype bdtype typeb dtypeb weighttype weightdtype wtype wdtype"),
    ("c_type", "ctype cdtype typec dtypec"),
    (
        "out_type",
        "outtype outdtype outputtype outputdtype outdatatype outputdatatype typeout dtypeout odtype resulttype",
    ),
];

const GEMMS: &[Column] = &[
    ("m", "m"),
    ("n", "n"),
    ("k", "k"),
    ("trans_a", "transa transposea transposeda atrans atranspose atransposed opa at ta"),
    ("trans_b", "transb transposeb transposedb btrans btranspose btransposed opb bt tb"),
    ("layout", "layout layouts trans transpose transposes transab major majorness storageorder"),
    ("order", "order"),
    ("a_layout", "alayout layouta aorder ordera amajor"),
    ("b_layout", "blayout layoutb border orderb bmajor"),
    ("c_layout", "clayout layoutc corder orderc cmajor"),
    ("batch", "batch b bs batches batchcount batchsize nbatch numbatch numbatches"),
    ("lda", "lda"),
    ("ldb", "ldb"),
    ("ldc", "ldc"),
    ("stride_a", "stridea batchstridea"),
    ("stride_b", "strideb batchstrideb"),
    ("stride_c", "stridec batchstridec"),
];

const CONVOLUTIONS: &[Column] = &[
    ("n", "n b bs mb batch batchsize"),
    ("c", "c channels inchannels inputchannels cin ic"),
    ("depth", "d depth ind indepth inputd inputdepth din"),
    ("h", "h height inh inheight inputh inputheight hin ih"),
    ("w", "w width inw inwidth inputw inputwidth win iw"),
    ("k", "k filters outchannels outputchannels cout oc"),
    ("filter", "filter filtersize filtershape kernel kernelsize kernelshape ksize ks"),
    ("filter_d", "filterd filterdepth kerneld kerneldepth fild kd fd"),
    ("filter_h", "filterh filterheight kernelh kernelheight filh r y kh fh"),
    ("filter_w", "filterw filterwidth kernelw kernelwidth filw s x kw fw"),
    ("pad", "pad pads padding"),
    ("pad_d", "padd paddingd paddepth dpad padz pd"),
    ("pad_h", "padh paddingh padheight hpad pady ph"),
    ("pad_w", "padw paddingw padwidth wpad padx pw"),
    ("pad_front", "padfront paddingfront"),
    ("pad_back", "padback paddingback"),
    ("pad_top", "padtop paddingtop"),
    ("pad_left", "padleft paddingleft"),
    ("pad_bottom", "padbottom paddingbottom"),
    ("pad_right", "padright paddingright"),
    ("stride", "stride strides"),
    ("stride_d", "strided convstrided stridedepth dstride stridez sd"),
    ("stride_h", "strideh convstrideh strideheight hstride verticalstride stridey sh u"),
    ("stride_w", "stridew convstridew stridewidth wstride horizontalstride stridex sw v"),
    ("dilation", "dilation dilations"),
    ("dilation_d", "dilationd dilationdepth ddilation dilationz dild dd"),
    ("dilation_h", "dilationh dilationheight hdilation dilationy dilh dh"),
    ("dilation_w", "dilationw dilationwidth wdilation dilationx dilw dw"),
    ("transposed", "transposed transpose istransposed"),
    ("output_padding", "outputpadding outputpad outpadding outpad"),
    ("output_padding_d", "outputpaddingd outputpadd"),
    ("output_padding_h", "outputpaddingh outputpadh"),
    ("output_padding_w", "outputpaddingw outputpadw"),
    ("groups", "groups group groupcount numgroups g"),
    ("layout", "layout inlayout inputlayout format dataformat memoryformat"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Convolutions,
    Gemms,
}

impl Kind {
    pub fn columns(self) -> impl Iterator<Item = Column> {
        if self == Self::Gemms { GEMMS } else { CONVOLUTIONS }.iter().chain(COMMON).copied()
    }

    pub fn required(self) -> &'static [&'static str] {
        if self == Self::Gemms { &["m", "n", "k"] } else { &["n", "c", "h", "w", "k", "filter_h", "filter_w"] }
    }

    /// Whether a line names at least two of this kind's distinctive columns. It saves splitting most lines of a log.
    pub fn is_mentioned(self, text: &str) -> bool {
        let distinctive: &[&str] = if self == Self::Gemms { self.required() } else { &["h", "w"] };
        let mentions = |(_, names): &Column| {
            let mut words = text.split(|c: char| !c.is_alphanumeric());
            words.any(|word| names.split(' ').any(|name| name.eq_ignore_ascii_case(word)))
        };
        self.columns().filter(|(name, _)| distinctive.contains(name)).filter(mentions).count() >= 2
    }

    /// Why the column `name` is ambiguous or unsupported in a header that has `others`. All names are normalised.
    pub fn column_error(self, name: &str, is_known: bool, others: &[String]) -> Option<&'static str> {
        let has = |names: &[&str]| others.iter().any(|other| names.iter().any(|name| other == name));
        let has_padding = others.iter().any(|other| other.contains("pad"));
        match (self, name) {
            (Self::Gemms, "b") if has(&["a"]) => Some("may be the batch or a matrix. Name it batch, or remove it"),
            (Self::Gemms, _) => None,
            (_, "s") if !has(&["r"]) => Some("may be the stride or the filter's width. Name it stride or filter_w"),
            (_, "p" | "q") if !has_padding => {
                Some("may be the padding or the output's size. Name it pad_h or pad_w, or remove it")
            }
            (_, "d") if !has(&["filterd", "filterdepth", "kerneld", "kerneldepth", "fild", "kd", "fd"]) => {
                Some("may be the dilation or the depth. Name it dilation or depth")
            }
            _ if !is_known && ["pad", "stride", "dilat"].iter().any(|part| name.contains(part)) => {
                Some("is not known. Name it like pad_h, stride_w or dilation, or remove it")
            }
            _ => None,
        }
    }
}

/// Whether the name of an unknown column sounds like a part of the problem, and not like a label or a result.
pub fn may_matter(name: &str) -> bool {
    ["type", "quant", "bits", "layout", "trans", "batch", "group", "head"].iter().any(|part| name.contains(part))
}

/// The columns that can give a value, the most specific first: `pad_top`, then `pad_h`, then `pad`.
pub fn sources(name: &'static str) -> impl Iterator<Item = &'static str> {
    let axis = match name {
        "pad_front" | "pad_back" => Some("pad_d"),
        "pad_top" | "pad_bottom" => Some("pad_h"),
        "pad_left" | "pad_right" => Some("pad_w"),
        _ => None,
    };
    [name].into_iter().chain(axis).chain(name.rsplit_once('_').map(|(all_axes, _)| all_axes))
}
