//! A kernel as text, for people.

use std::fmt;

use foldsmith_jit::scalar::{Operation, Scalar};

use super::{Access, Inst, Kernel, Op, Reg};

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "  ; {} threads, {} words of workgroup memory", self.threads, self.shared_words)?;
        self.write_block(f, &self.body, 2)
    }
}

impl Kernel {
    fn write_block(&self, f: &mut fmt::Formatter<'_>, body: &[Inst], indent: usize) -> fmt::Result {
        for inst in body {
            write!(f, "{:indent$}", "")?;
            match inst {
                Inst::Set { dst, op, args } => {
                    let ty = self.registers[*dst];
                    let name = match *op {
                        Op::Constant(bits) => Scalar::from_bits(ty, bits).to_string(),
                        Op::Apply(Operation::Unary(op)) => format!("{op:?}"),
                        Op::Apply(Operation::Binary(op)) => format!("{op:?}"),
                        Op::Apply(Operation::Compare(op)) => format!("{op:?}"),
                        Op::Apply(Operation::Convert { .. }) => "convert".to_owned(),
                        Op::Apply(op) => format!("{op:?}"),
                        op => format!("{op:?}"),
                    };
                    writeln!(f, "{}", format!("r{dst}: {ty} = {} {}", name.to_lowercase(), list(args)).trim_end())?;
                }
                Inst::Load { words, access } => writeln!(f, "{} = load {access}", list(words))?,
                Inst::Store { words, access } => writeln!(f, "store {} to {access}", list(words))?,
                Inst::LoadShared { words, index, offset } => {
                    writeln!(f, "{} = shared[r{index} + {offset}]", list(words))?
                }
                Inst::StoreShared { words, index, offset } => {
                    writeln!(f, "shared[r{index} + {offset}] = {}", list(words))?
                }
                Inst::ClusterGather { words, received } => {
                    writeln!(f, "{} = gather {} from a cluster of {}", list(received), list(words), self.cluster)?
                }
                Inst::Issue => writeln!(f, "issue")?,
                Inst::Barrier => writeln!(f, "barrier")?,
                Inst::If { condition, then, otherwise } => {
                    writeln!(f, "if r{condition}")?;
                    self.write_block(f, then, indent + 2)?;
                    if !otherwise.is_empty() {
                        writeln!(f, "{:indent$}else", "")?;
                        self.write_block(f, otherwise, indent + 2)?;
                    }
                }
                Inst::While { head, condition, body } => {
                    writeln!(f, "loop")?;
                    self.write_block(f, head, indent + 2)?;
                    writeln!(f, "{:indent$}while r{condition}", "")?;
                    self.write_block(f, body, indent + 2)?;
                }
            }
        }
        Ok(())
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "buffer{}[r{} + {}], {} bytes", self.buffer, self.index, self.offset, self.bytes)?;
        self.guard.map_or(Ok(()), |guard| write!(f, " if r{guard}"))
    }
}

fn list(regs: &[Reg]) -> String {
    regs.iter().map(|reg| format!("r{reg}")).collect::<Vec<_>>().join(", ")
}
