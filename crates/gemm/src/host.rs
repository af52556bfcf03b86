//! A HIP program that shows how to launch a kernel.

use crate::options::join;
use crate::verify::Codec;
use crate::{DataType, Kernel, SCALE_BLOCK, Scale, StreamK};

const TEMPLATE: &str = include_str!("host.hip");

/// C++ for the value of a 16-bit `element`. Not every host compiler has a type for those.
const HALF: &str = "std::ldexp(element & 0x7c00 ? 1024 + element % 1024 : 0, (element >> 10 & 31) - 25) * (element >> 15 ? -1 : 1)";
const BFLOAT: &str = "std::ldexp(element & 0x7f80 ? 128 + element % 128 : 0, (element >> 7 & 255) - 134) * (element >> 15 ? -1 : 1)";

impl Kernel {
    /// The source of a HIP program that runs the kernel on matrices of `size` and checks it.
    pub fn host_example(&self, size: [u32; 3]) -> String {
        let options = self.options();
        let fields =
            self.arguments().iter().map(|it| format!("    {} {};\n", it.ty.c_name(), it.name));
        let [a_is_transposed, b_is_plain] = options.layout.is_k_contiguous();
        let matrices = [
            ("a", options.inputs[0], ["m", "k"], a_is_transposed),
            ("b", options.inputs[1], ["k", "n"], !b_is_plain),
            ("c", options.results[0], ["m", "n"], false),
            ("d", options.results[1], ["m", "n"], false),
        ];
        let matrices = matrices.map(|(name, ty, [rows, columns], is_transposed)| {
            let (lines, length) = if is_transposed { (rows, columns) } else { (columns, rows) };
            let codec = Codec::new(ty, options.target);
            let codes =
                join([-1.0, 0.0, 1.0, 2.0].map(|it| format!("{:#x}", codec.encode(it))), ", ");
            format!(
                "    Matrix {name}({lines}, {length}, {is_transposed}, {}, {{{codes}}});\n",
                ty.bits()
            )
        });
        let (d_type, d_value, rounding) = match options.results[1] {
            DataType::F64 => ("double", "element", "0"),
            DataType::Int32 => ("int32_t", "element", "0"),
            DataType::F16 => ("uint16_t", HALF, "0x1p-11"),
            DataType::Bf16 => ("uint16_t", BFLOAT, "0x1p-8"),
            _ => ("float", "element", "0"),
        };
        let holes = [
            ("@ARGUMENTS@", join(fields, "")),
            ("@M@", size[0].to_string()),
            ("@N@", size[1].to_string()),
            ("@K@", size[2].to_string()),
            ("@MATRICES@", matrices.concat()),
            ("@MORE@", self.scales_and_grid()),
            ("@SIZE@", self.kernarg_bytes().to_string()),
            ("@WORKGROUP@", self.plan.shape.work_items().to_string()),
            ("@D_TYPE@", d_type.into()),
            ("@D_VALUE@", d_value.into()),
            ("@ROUNDING@", rounding.into()),
            ("@NAME@", options.name.clone()),
        ];
        holes.iter().fold(TEMPLATE.into(), |text, (hole, filling)| text.replace(hole, filling))
    }

    fn scales_and_grid(&self) -> String {
        let mut lines = Vec::new();
        for ((name, rows), scale) in
            [("scale_a", "m"), ("scale_b", "n")].into_iter().zip(self.options().scales)
        {
            match scale {
                Scale::None => {}
                Scale::Single => lines.push(format!("arguments.{name} = 127;  // 1 in E8M0")),
                Scale::Block => lines.extend([
                    format!("arguments.ld_{name} = (k + {}) / {SCALE_BLOCK};", SCALE_BLOCK - 1),
                    format!("arguments.{name} = upload(std::vector<uint8_t>(1ull * {rows} * arguments.ld_{name}, 127));  // 1 in E8M0"),
                ]),
            }
        }
        let [m, n, _] = self.plan.shape.tile;
        if self.options().stream_k == StreamK::None {
            let tiles = format!("(m + {}) / {m} * ((n + {}) / {n})", m - 1, n - 1);
            lines.push(format!("const uint32_t workgroups = {tiles} * arguments.batch;"));
        } else {
            let bytes = self.workspace_bytes_each();
            lines.extend([
                "hipDeviceProp_t properties;".into(),
                "CHECK(hipGetDeviceProperties(&properties, 0));".into(),
                "const uint32_t workgroups = arguments.workgroups = properties.multiProcessorCount;".into(),
                format!("arguments.workspace = upload(std::vector<uint8_t>({bytes}ull * workgroups, 0));"),
            ]);
        }
        lines.iter().map(|line| format!("    {line}\n")).collect()
    }
}
